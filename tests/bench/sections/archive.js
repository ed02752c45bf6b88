// Recall and search with 100,000 archived items, and the weight of the store. Times are those of the whole process.
import fs from "node:fs";
import path from "node:path";
import { lines, random } from "../conversation.js";
import { FORMATS } from "../formats.js";
import { Home } from "../home.js";
import { sample, table } from "../table.js";

const [SESSIONS, ITEMS, SAMPLES] = [100, 1000, 200];
const below = random(1);

/** Each item has a line of its own, so that no two are stored as one. */
function outputOf(session, item) {
  const first = below(lines.length - 90);
  return `// mark_${session}x${item}\n${lines.slice(first, first + 10 + below(81)).join("\n")}`;
}

export async function archive() {
  const home = new Home();
  let [textBytes, last] = [0];
  for (let session = 0; session < SESSIONS; session++) {
    const { file, text } = FORMATS["claude-code"](home.path, home.project);
    const outputs = Array.from({ length: ITEMS + 2 }, (_, item) => outputOf(session, item));
    const read = (output, item) => ({
      tool: "read",
      path: `src/m${session}/f${item}.rs`,
      output,
      tokens: 12_000 + item * 600,
    });
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, [{ prompt: `Review part ${session}.` }, ...outputs.map(read)].map(text).join(""));
    last = home.keepsake("compact", "--apply", "--budget", "1000", "-s", file);
    textBytes += Buffer.byteLength(outputs.slice(0, ITEMS).join(""));
    fs.rmSync(file);
  }
  const removed = last.decisions.filter((decision) => decision.action !== "keep");
  const queries = [
    () => `mark_${SESSIONS - 1}x${below(ITEMS)}`,
    () => `src/m${SESSIONS - 1}/f${below(ITEMS)}.rs`,
    () => (lines[below(lines.length)].match(/\w{4,}/g) ?? ["self"]).slice(0, 2).join(" "),
    () => "let",
    () => `nowhere${below(ITEMS)}`,
  ];
  const run = (...words) => home.keepsake(...words, "-s", last.session.path);
  const search =
    (...flags) =>
    (turn) =>
      run("search", queries[turn % queries.length](), ...flags);
  const timed = [
    ["`recall`", SAMPLES, () => run("recall", removed[below(removed.length)].id)],
    ["the first `search` of a lineage, which indexes it", 1, search()],
    ["the first `search --all`, which indexes all", 1, search("--all")],
    ["`search`", SAMPLES, search()],
    ["`search --all`", SAMPLES, search("--all")],
  ];
  const rows = [];
  for (const [name, count, work] of timed) rows.push([name, ...Object.values(await sample(count, work))]);
  table(
    [`${home.keepsake("gc", "--dry-run").reduce((sum, { items }) => sum + items, 0)} items`, "Median, ms", "p95, ms"],
    rows,
  );
  const megabytes = [fs.statSync(path.join(home.store, "store.db")).size, textBytes].map((bytes) =>
    Math.round(bytes / 1e6),
  );
  console.log(`The store with its index takes ${megabytes[0]} MB for ${megabytes[1]} MB of text.`);
  home.remove();
}
