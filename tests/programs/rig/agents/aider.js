import { join } from "node:path";
import { Agent } from "./agent.js";

const MODEL = "openai/m1";

/** Aider has no tools and no server. A session is the path of its history file. */
export class Aider extends Agent {
  id = "aider";
  ready = /^\w*> *$/m;

  /** @param {{window?: number, config?: object}} [options] `window` is what the agent believes its model to have. */
  constructor(home, model, { window = 200_000, config } = {}) {
    super(home, model);
    Object.assign(home.env, {
      OPENAI_API_BASE: `${model.url}/v1`,
      OPENAI_API_KEY: "dummy",
      LITELLM_LOCAL_MODEL_COST_MAP: "True",
    });
    const limits = { max_input_tokens: window, max_output_tokens: 4000, litellm_provider: "openai", mode: "chat" };
    // A fresh cache stops it from fetching the model catalogue.
    for (const path of ["~/.aider.model.metadata.json", "~/.aider/caches/model_prices_and_context_window.json"]) {
      home.write(path, JSON.stringify({ [MODEL]: limits }));
    }
    const off = ["check-update", "analytics", "show-release-notes", "show-model-warnings", "gitignore", "detect-urls"];
    const settings = {
      ...Object.fromEntries(off.map((name) => [name, false])),
      model: MODEL,
      "map-tokens": 0,
      "yes-always": true,
      pretty: false,
      ...config,
    };
    home.write("~/.aider.conf.yml", JSON.stringify(settings));
  }

  /** @param {string} prompt @param {import("./agent.js").Launch} launch */
  async oneShot(prompt, { session, args = [] }) {
    const message = this.home.write(join(this.home.tmp, "aider-message"), prompt);
    const resume = session ? ["--chat-history-file", session, "--restore-chat-history"] : [];
    await this.home.run("aider", ["--message-file", message, ...resume, ...args]);
    return session ?? this.home.resolve(".aider.chat.history.md");
  }
}
