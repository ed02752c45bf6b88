// A language server beside 20 live sessions: at rest, and then while they all work.
import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Editor } from "../client.js";
import { conversation } from "../conversation.js";
import { Home } from "../home.js";
import { table } from "../table.js";

const [SESSIONS, REST_SECONDS, ROUNDS, STEPS] = [20, 30, 4, 500];

export async function idle() {
  const home = new Home();
  const registry = path.join(home.path, ".claude/sessions");
  fs.mkdirSync(registry, { recursive: true });
  const sessions = Array.from({ length: SESSIONS }, (_, seed) => {
    const session = home.invent("claude-code", 1, { seed });
    const agent = spawn("sleep", ["infinity"]);
    const registration = { pid: agent.pid, sessionId: session.id, status: "idle" };
    fs.writeFileSync(path.join(registry, `${agent.pid}.json`), JSON.stringify(registration));
    return { ...session, agent, steps: conversation({ seed: SESSIONS + seed }) };
  });
  for (const session of sessions) session.append({ summary: "So far, so good.", tokens: 170_000 });
  for (const session of sessions) {
    for (let step; !step?.answer || step.tokens < 100_000;) session.append((step = session.steps.next().value));
  }
  const editor = await Editor.start(home);
  await editor.open(editor.gauge.uri);
  const rest = async (name) => {
    await sleep(3000);
    const before = editor.usage();
    await sleep(REST_SECONDS * 1000);
    const { cpu, memory } = editor.usage();
    return [name, `${((cpu - before.cpu) / REST_SECONDS / 10).toFixed(2)}%`, memory];
  };
  const rows = [await rest("at rest")];
  for (let round = 1; round <= ROUNDS; round++) {
    for (let step = 0; step < STEPS; step++) {
      for (const session of sessions) session.append(session.steps.next().value);
      await sleep(30);
    }
    const name = `after ${round * STEPS * SESSIONS} appends`;
    rows.push(round < ROUNDS ? [name, "", editor.usage().memory] : await rest(`at rest ${name}`));
  }
  await editor.close();
  sessions.forEach(({ agent }) => agent.kill());
  home.remove();
  table([`${SESSIONS} live sessions`, "Of one core", "Resident, MiB"], rows);
}
