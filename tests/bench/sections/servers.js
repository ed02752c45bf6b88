// Each request of the language server, with the session's document open, and each tool of the MCP server.
import { setTimeout as sleep } from "node:timers/promises";
import { Editor, Model } from "../client.js";
import { Home } from "../home.js";
import { sample } from "../table.js";
import { byAgent } from "./commands.js";

const SAMPLES = 60;

async function timesOf(agent, megabytes) {
  const [home, times] = [new Home(), {}];
  const invented = home.invent(agent, megabytes);
  const time = async (name, count, work, before = () => sleep(5)) =>
    (times[name] = (await sample(count, work, before)).p95);
  let editor;
  await time(
    "start to first gauge",
    5,
    async () => (editor = await Editor.start(home)),
    () => editor?.close(),
  );
  const { uri, session } = editor.gauge;
  let text;
  await time("first `keepsake/document`", 1, async () => (text = await editor.open(uri)));
  const lines = text.split("\n");
  const headings = lines.flatMap((line, number) => (/^(##|- )/.test(line) ? [number] : []));
  const whole = { start: { line: 0, character: 0 }, end: { line: lines.length, character: 0 } };
  const at = (turn, range) => {
    const position = { line: headings[(turn * 37) % headings.length], character: 3 };
    range ??= { start: position, end: position };
    return { textDocument: { uri }, position, range, context: { diagnostics: [] } };
  };
  for (const name of ["hover", "codeAction", "definition"]) {
    await time(`\`${name}\``, SAMPLES, (turn) => editor.request(`textDocument/${name}`, at(turn)));
  }
  for (const name of ["codeLens", "inlayHint", "foldingRange", "documentSymbol", "documentLink"]) {
    await time(`\`${name}\``, 20, (turn) => editor.request(`textDocument/${name}`, at(turn, whole)));
  }
  await time("`workspace/symbol`", 20, () => editor.request("workspace/symbol", { query: "snapshot" }));
  const ids = home.keepsake("items", "-s", invented.name).map(({ id }) => id);
  const asked = {
    sessions: {},
    tree: {},
    actions: { session },
    breakdown: { session },
    reveal: { session, item: ids[5] },
  };
  for (const [name, params] of Object.entries(asked)) {
    await time(`\`keepsake/${name}\``, 20, () => editor.request(`keepsake/${name}`, params));
  }
  const command = (name, fields) =>
    editor.request("workspace/executeCommand", { command: `keepsake.${name}`, arguments: [{ session, ...fields }] });
  await time("command `pin`", 5, (turn) => command("pin", { items: [ids[turn]] }));
  await time("command `preview`", 5, () => command("preview"));

  let tokens = editor.gauge.occupancy.tokens;
  const grow = async () => {
    let gauge = editor.next("keepsake/occupancy");
    const before = tokens;
    invented.append({ tool: "run", command: "cargo test", output: "test passed\n".repeat(20), tokens: tokens + 100 });
    while ((tokens = (await gauge).params.occupancy.tokens) === before) gauge = editor.next("keepsake/occupancy");
  };
  await time("append to gauge", SAMPLES, grow, () => sleep(70));
  await time("`hover` just after one", 20, (turn) => editor.request("textDocument/hover", at(turn)), grow);
  invented.append({ answer: "Done.", tokens });
  let done;
  await time("command `compact`", 1, async () => (done = await command("compact")));
  await editor.close();

  const model = await Model.start(home, done.session.path);
  const { id } = done.decisions.find(({ action }) => action !== "keep");
  const calls = { status: {}, recall: { id }, search: { query: "snapshot" }, pin: { id } };
  for (const [name, input] of Object.entries(calls)) await time(`MCP \`${name}\``, 20, () => model.call(name, input));
  await model.close();
  home.remove();
  return times;
}

export const servers = () => byAgent("p95, ms", ["claude-code", "codex", "opencode", "aider"], timesOf);
