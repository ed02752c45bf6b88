// Times recall and search with 100,000 archived items, and weighs the store.
//
//   node tests/bench/archive.js BINARY [SESSIONS]
//
// It compacts 100 invented sessions in a scratch home. Each item is 10 to 90 lines from this repository's Rust sources,
// with a line of its own so that no two are stored as one. Times are those of the whole process.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const SESSIONS = Number(process.argv[3] ?? 100);
const ITEMS = 1000;
const SAMPLES = 200;
if (!process.argv[2]) throw new Error("Usage: node tests/bench/archive.js BINARY [SESSIONS]");

const binary = path.resolve(process.argv[2]);
const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "keepsake-bench-")));
const folder = path.join(home, ".claude/projects", home.replace(/[^a-zA-Z0-9]/g, "-"));
const options = { cwd: home, env: { HOME: home, KEEPSAKE_HOME: home }, encoding: "utf8", maxBuffer: 1 << 28 };
const keepsake = (...words) => JSON.parse(execFileSync(binary, [...words, "--json"], options));

const sources = path.join(import.meta.dirname, "../../server");
const lines = fs
  .readdirSync(sources, { recursive: true })
  .filter((name) => name.endsWith(".rs"))
  .sort()
  .flatMap((name) => fs.readFileSync(path.join(sources, name), "utf8").split("\n"));
let seed = 1;
const below = (count) => (seed = (seed * 48271) % 2147483647) % count;

/** Writes a session, and gives its path and the length of each result. */
function invent(session) {
  const [records, lengths] = [[], []];
  const push = (type, message) => {
    const [uuid, parentUuid] = [records.length, records.length - 1].map((n) => (n < 0 ? null : `${session}-${n}`));
    const record = { parentUuid, uuid, type, cwd: home, timestamp: new Date(), message: { role: type, ...message } };
    records.push(`${JSON.stringify(record)}\n`);
  };
  push("user", { content: `Review part ${session}.` });
  for (let item = 0; item < ITEMS + 2; item++) {
    const [id, first] = [`call_${session}_${item}`, below(lines.length - 90)];
    const text = `// mark_${session}x${item}\n${lines.slice(first, first + 10 + below(81)).join("\n")}`;
    const call = { type: "tool_use", id, name: "Read", input: { file_path: `${home}/src/m${session}/f${item}.rs` } };
    const usage = { input_tokens: 12_000 + item * 600, output_tokens: 30 };
    push("assistant", { id, model: "claude-sonnet-4-5", content: [call], usage });
    push("user", { content: [{ type: "tool_result", tool_use_id: id, content: text }] });
    lengths.push(Buffer.byteLength(text));
  }
  const file = path.join(folder, `session-${session}.jsonl`);
  fs.writeFileSync(file, records.join(""));
  return { file, lengths };
}

function time(name, samples, run) {
  const times = Array.from({ length: samples }, (_, sample) => {
    const start = performance.now();
    run(sample);
    return performance.now() - start;
  }).sort((a, b) => a - b);
  const at = (share) => times[Math.floor(times.length * share)].toFixed(1);
  console.log(`${name}: median ${at(0.5)} ms, p95 ${at(0.95)} ms`);
}

try {
  fs.mkdirSync(folder, { recursive: true });
  let [textBytes, last] = [0];
  for (let session = 0; session < SESSIONS; session++) {
    const { file, lengths } = invent(session);
    last = keepsake("compact", "--apply", "--new-session", "--budget", "1000", "-s", file);
    textBytes += lengths.slice(0, ITEMS).reduce((sum, length) => sum + length);
    fs.rmSync(file);
  }
  const here = ["-s", last.session.path];
  const removed = last.decisions.filter((decision) => decision.action !== "keep");
  const queries = [
    () => `mark_${SESSIONS - 1}x${below(ITEMS)}`,
    () => `src/m${SESSIONS - 1}/f${below(ITEMS)}.rs`,
    () =>
      lines[below(lines.length)]
        .match(/\w{4,}/g)
        ?.slice(0, 2)
        .join(" ") ?? "self",
    () => "let",
    () => `nowhere${below(ITEMS)}`,
  ];
  const search = (sample, ...flags) => keepsake("search", queries[sample % queries.length](), ...here, ...flags);

  console.log(`${keepsake("gc", "--dry-run").reduce((sum, archive) => sum + archive.items, 0)} archived items`);
  time("starting the process", SAMPLES, () => execFileSync(binary, ["--version"], options));
  time("recall", SAMPLES, () => keepsake("recall", removed[below(removed.length)].id, ...here));
  time("first search of a lineage, which indexes it", 1, search);
  time("first search of all archives, which indexes them", 1, (sample) => search(sample, "--all"));
  time("search of a lineage", SAMPLES, search);
  time("search of all archives", SAMPLES, (sample) => search(sample, "--all"));
  const megabytes = [fs.statSync(path.join(home, "store.db")).size, textBytes].map((bytes) => (bytes / 1e6).toFixed(0));
  console.log(`the store with its index takes ${megabytes[0]} MB for ${megabytes[1]} MB of text`);
} finally {
  fs.rmSync(home, { recursive: true });
}
