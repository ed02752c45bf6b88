// A machine with 5,000 sessions of 2 MB in 100 projects. Five of the workspace's are from today.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { Editor } from "../client.js";
import { BINARY, Home } from "../home.js";
import { sample, table } from "../table.js";

const [SESSIONS, PROJECTS, RECENT] = [5000, 100, 5];

export async function listing() {
  const home = new Home();
  const lastWeek = new Date(Date.now() - 7 * 86_400_000);
  for (let project = 0; project < PROJECTS; project++) {
    const cwd = project ? path.join(home.path, `project-${project}`) : home.project;
    const agents = ["claude-code", "claude-code", "codex"];
    const originals = agents.map((agent, place) => home.invent(agent, 2, { seed: project * 3 + place, cwd, least: 0 }));
    for (let round = 0; round < SESSIONS / PROJECTS; round++) {
      const { file, id } = originals[round % originals.length];
      const copy = file.replace(id, randomUUID());
      fs.copyFileSync(file, copy);
      if (project || round >= RECENT) fs.utimesSync(copy, lastWeek, lastWeek);
    }
    originals.forEach(({ file }) => fs.rmSync(file));
  }
  const time = (words, options) => home.time(`${BINARY} ${words}`, options).wall;
  let editor;
  const rows = [
    ["`sessions --all`, the first time", time("sessions --all", { runs: 1, warmup: 0 })],
    ["`sessions --all`", time("sessions --all")],
    ["`sessions`", time("sessions")],
    ["`status`, which finds the newest", time("status")],
    [
      "start to first gauge",
      (
        await sample(
          10,
          async () => (editor = await Editor.start(home)),
          () => editor?.close(),
        )
      ).median,
    ],
  ];
  await editor.close();
  home.remove();
  table([`${SESSIONS} sessions, 10 GB`, "Median, ms"], rows);
}
