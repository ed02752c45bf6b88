// Inputs far past the usual size, each beside one a tenth as large.
import { BINARY, Home } from "../home.js";
import { short, table } from "../table.js";

const SESSION_MEGABYTES = 2;

function manyInOneDatabase(home, megabytes) {
  for (let seed = 1; seed * SESSION_MEGABYTES < megabytes * 0.95; seed++) {
    home.invent("opencode", SESSION_MEGABYTES, { seed, least: 0, cwd: `${home.path}/other-${seed % 50}` });
  }
  return home.invent("opencode", megabytes * 0.05);
}

const CASES = [
  ["Claude Code, no boundary", 100, (home, size) => home.invent("claude-code", size, { compactAt: Infinity })],
  ["Claude Code, many boundaries", 1000, (home, size) => home.invent("claude-code", size)],
  ["Codex, many boundaries", 1000, (home, size) => home.invent("codex", size)],
  ["opencode, a database of many sessions", 2000, manyInOneDatabase],
];
const COMMANDS = ["status", "compact --apply", "history"];

export function scale() {
  const rows = CASES.flatMap(([name, largest, invent]) =>
    [largest / 10, largest].map((megabytes) => {
      const home = new Home();
      const session = invent(home, megabytes);
      home.freeze();
      const times = COMMANDS.map((words) => home.time(`${BINARY} ${words} -s ${session.name}`, { runs: 3 }));
      home.remove();
      return [
        name,
        `${megabytes} MB`,
        ...times.map(({ wall, memory }) => `${short(wall)} ms, ${Math.round(memory)} MiB`),
      ];
    }),
  );
  table(["Input", "Size", ...COMMANDS.map((words) => `\`${words}\``)], rows);
}
