// An invented conversation of any length, in no agent's format. Its text is lines of this repository's Rust sources.
import fs from "node:fs";
import path from "node:path";

const BASELINE_TOKENS = 18_000;
const BYTES_PER_TOKEN = 3.5;

const sources = path.join(import.meta.dirname, "../../server");
export const lines = fs
  .readdirSync(sources, { recursive: true })
  .filter((name) => name.endsWith(".rs") && !name.includes("secrets"))
  .sort()
  .flatMap((name) => fs.readFileSync(path.join(sources, name), "utf8").split("\n"));
const sentences = lines.flatMap((line) => /^\s*\/\/[/!] ([A-Z].*\.)$/.exec(line)?.[1] ?? []);

/** Gives a function from a count to a seeded number below it. */
export function random(seed) {
  let state = seed * 7919 + 1;
  return (count) => (state = (state * 48271) % 2147483647) % count;
}

/**
 * Yields `{prompt}`, `{answer}`, `{tool, path?, command?, output}` and `{summary}` for ever, each with the `tokens` of
 * the request before it. A summary is the agent's own compaction, and comes between turns once `compactAt` is passed.
 */
export function* conversation({ seed = 1, compactAt = 170_000 } = {}) {
  const below = random(seed);
  const prose = (most) => Array.from({ length: 1 + below(most) }, () => sentences[below(sentences.length)]).join(" ");
  // Most outputs are short, and a few are long.
  const code = () => ((first) => lines.slice(first, first + 5 + below(1 + below(300))))(below(lines.length)).join("\n");
  let tokens = BASELINE_TOKENS;
  const counted = (step) => {
    const before = tokens;
    tokens += Math.ceil(Object.values(step).join().length / BYTES_PER_TOKEN);
    return { ...step, tokens: before };
  };
  for (;;) {
    yield counted({ prompt: prose(3) });
    for (let calls = 2 + below(12); calls > 0; calls--) {
      const [kind, file] = [below(10), `src/part_${below(1 + below(120))}.rs`];
      if (kind < 5) yield counted({ tool: "read", path: file, output: code() });
      else if (kind < 8) yield counted({ tool: "run", command: `cargo test case_${below(99)}`, output: code() });
      else yield counted({ tool: "write", path: file, content: code(), output: `Wrote ${file}.` });
    }
    yield counted({ answer: prose(8) });
    if (tokens > compactAt) {
      yield { summary: prose(60), tokens };
      tokens = BASELINE_TOKENS + 1000;
    }
  }
}
