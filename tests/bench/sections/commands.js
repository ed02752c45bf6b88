// Each command and hook that needs no model, terminal or running agent, for each agent, on a small and a large session.
import { FORMATS } from "../formats.js";
import { BINARY, Home } from "../home.js";
import { short, table } from "../table.js";
import { statusLineInput } from "./peers.js";

/** A message list is all window, so its large size is ten times its usual one. */
export const sizesOf = (agent) => [1, agent === "json" ? 10 : 100];

const BEFORE_COMPACTION = [
  ...["sessions", "status", "items", "open", "doctor", "secrets", "auto-tag", "explain 5", "auto assess"],
  ...["pin 5", "unpin 3", "drop 5", "drop-last 1", "tag 5 --as decision", "mark 5 --policy drop_always", "note Hello"],
  ...["compact", "compact --apply", "history", "search snapshot", "pack save b", "carry --only 3-9 --name c"],
];
const AFTER_COMPACTION = [
  "show 1",
  "recall ID",
  "restore ID",
  "undo --partial",
  "pack load a",
  "new --agent AGENT --from a",
  "gc",
];

function hooksOf(home, { agent, id, file }) {
  if (agent === "opencode") return { "hook: put the pins back": { event: "compacting", session: id } };
  if (!id) return {};
  const payload = (name, fields) => ({ hook_event_name: name, session_id: id, transcript_path: file, ...fields });
  return {
    "hook: a prompt, nothing to do": payload("UserPromptSubmit", { prompt: "Go on." }),
    "hook: a turn's end, nothing to do": payload("Stop"),
    "hook: the agent compacts": payload("PreCompact", { trigger: "auto" }),
    "hook: put the pins back": payload("SessionStart", { source: "compact" }),
    "hook: `/keepsake status`": payload("UserPromptSubmit", { prompt: "/keepsake status" }),
  };
}

function timesOf(agent, megabytes) {
  const [home, times] = [new Home(), {}];
  const session = home.invent(agent, megabytes);
  const time = (name, words, input) => (times[name] = home.time(`${BINARY} ${words}`, { runs: 5, input }).wall);
  home.keepsake("pin", "3", "-s", session.name);
  home.keepsake("pack", "save", "a", "-s", session.name);
  home.freeze();
  for (const words of BEFORE_COMPACTION) time(`\`${words}\``, `${words} -s ${session.name}`);
  for (const [name, input] of Object.entries(hooksOf(home, session))) time(name, `hook ${agent}`, input);
  if (agent === "claude-code") time("`statusline`", "statusline", statusLineInput(home, session.file));

  const done = home.keepsake("compact", "--apply", "-s", session.name);
  const { id } = done.decisions.find(({ action }) => action !== "keep");
  home.freeze();
  for (const words of AFTER_COMPACTION) {
    time(`\`${words}\``, `${words.replace("ID", id).replace("AGENT", agent)} -s ${done.session.path}`);
  }
  time("`forget`", `forget --yes ${done.session.path}`);
  home.remove();
  return times;
}

/** Prints `measure(agent, megabytes)`, an object of times by name, with a column for each agent. */
export async function byAgent(heading, agents, measure) {
  const columns = [];
  for (const agent of agents)
    columns.push([await measure(agent, sizesOf(agent)[0]), await measure(agent, sizesOf(agent)[1])]);
  const cell = (name, sizes) => (name in sizes[0] ? sizes.map((times) => short(times[name])).join(" / ") : "");
  table(
    [heading, ...agents.map((agent) => `${agent}, ${sizesOf(agent).join(" / ")} MB`)],
    Object.keys(columns[0][0]).map((name) => [name, ...columns.map((sizes) => cell(name, sizes))]),
  );
}

export const commands = () => byAgent("Median, ms", Object.keys(FORMATS), timesOf);
