// The same work by keepsake and by each peer, on Claude Code transcripts, with no store or cache of either.
import fs from "node:fs";
import path from "node:path";
import { BINARY, Home } from "../home.js";
import { short, table } from "../table.js";

export function statusLineInput(home, file) {
  const model = { id: "claude-sonnet-4-5", display_name: "Sonnet" };
  const workspace = { current_dir: home.project, project_dir: home.project };
  return { session_id: path.parse(file).name, transcript_path: file, cwd: home.project, model, workspace };
}

function copied(home, transcript) {
  const file = path.join(home.path, ".claude/projects/-shop/00000000-0000-4000-8000-000000000001.jsonl");
  fs.cpSync(transcript, file);
  return file;
}

export function peers(transcripts) {
  const rows = [];
  for (const source of transcripts.length ? transcripts : [1, 100]) {
    const home = new Home();
    const file = typeof source === "number" ? home.invent("claude-code", source).file : copied(home, source);
    const [size, input] = [`${Math.round(fs.statSync(file).size / 1e6)} MB`, statusLineInput(home, file)];
    home.freeze();
    const work = [
      ["status", "status", "ccusage statusline --no-cache"],
      ["breakdown", "items", `cozempic diagnose ${file}`],
      ["compact and archive", "compact --apply", `clustervision ${file}`, `cozempic treat ${file} --execute`],
    ];
    for (const [name, words, ...others] of work) {
      const ours = home.time(`${BINARY} ${words} -s ${file}`, { runs: 50 });
      for (const other of others) {
        const theirs = home.time(other, { input, rewrites: other.includes("--execute") });
        const cells = [ours, theirs].map(({ cpu, memory }) => `${short(cpu)} ms, ${Math.round(memory)} MiB`);
        const peer = other.split(" ")[0];
        rows.push([`${name}, ${size}`, cells[0], `${peer} ${cells[1]}`, `${short(theirs.cpu / ours.cpu)}x`]);
      }
    }
    home.remove();
  }
  table(["Work", "keepsake (CPU)", "Peer (CPU)", "Faster"], rows);
}
