"""Rewrites table.tsv from the price file in a litellm wheel.

pip download --no-deps litellm && python3 update.py litellm-*.whl
"""

import datetime
import json
import pathlib
import re
import sys
import zipfile

# Where two have a model, the earlier one wins. The last still serves models that their maker has retired.
PROVIDERS = "anthropic openai gemini deepseek xai mistral moonshot zai minimax dashscope vertex_ai-anthropic_models".split()
PRICES = "input_cost_per_token output_cost_per_token cache_read_input_token_cost cache_creation_input_token_cost".split()
NOT_FOR_CODE = re.compile("^ft:|audio|realtime|tts|image|search|robotics|computer-use|voxtral")


def main(wheel: pathlib.Path) -> None:
    models = json.loads(zipfile.ZipFile(wheel).read("litellm/model_prices_and_context_window_backup.json"))
    rows: dict[str, list[str]] = {}
    for provider in PROVIDERS:
        for key, model in sorted(models.items()):
            name = key.split("/")[-1].split("@")[0].lower().replace(".", "-")
            is_chat = model.get("litellm_provider") == provider and model.get("mode") in ("chat", "responses")
            if is_chat and model.get("max_input_tokens") and not NOT_FOR_CODE.search(name):
                sizes = [str(int(model.get(size) or 0) or "-") for size in ("max_input_tokens", "max_output_tokens")]
                prices = [f"{model[price] * 1e6:.6g}" if model.get(price) else "-" for price in PRICES]
                rows.setdefault(name, sizes + prices)
    lines = [
        f"# {datetime.date.today()}, from litellm {wheel.name.split('-')[1]}. Copyright (c) 2023 Berri AI, MIT License.",
        "# Model, input window, longest output, then US dollars per million tokens: input, output, cache read, cache write.",
        *("\t".join([name, *row]) for name, row in sorted(rows.items())),
    ]
    pathlib.Path(__file__).with_name("table.tsv").write_text("\n".join(lines) + "\n")


main(pathlib.Path(sys.argv[1]))
