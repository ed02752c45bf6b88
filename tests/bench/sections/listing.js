// A machine with 5,000 sessions of 2 MB in 100 projects. Five of the workspace's are from today.
import fs from "node:fs";
import path from "node:path";
import { Editor } from "../client.js";
import { BINARY, Home } from "../home.js";
import { sample, table } from "../table.js";

const [SESSIONS, PROJECTS, RECENT] = [5000, 100, 5];

export async function listing() {
  const home = new Home();
  const lastWeek = new Date(Date.now() - 7 * 86_400_000);
  for (let seed = 0; seed < SESSIONS; seed++) {
    const [project, round] = [seed % PROJECTS, Math.floor(seed / PROJECTS)];
    const cwd = project ? path.join(home.path, `project-${project}`) : home.project;
    const { file } = home.invent(round % 3 ? "claude-code" : "codex", 2, { seed, cwd, least: 0 });
    if (project || round >= RECENT) fs.utimesSync(file, lastWeek, lastWeek);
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
