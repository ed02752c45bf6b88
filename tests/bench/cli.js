// Times commands on Claude Code transcripts, beside the peers that are on PATH (ccusage, cozempic).
//
//   node tests/bench/cli.js BINARY TRANSCRIPT...
//
// It needs hyperfine and unshare, as root. Each run gets a fresh copy in a scratch home, and no network.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const [binary, ...transcripts] = process.argv.slice(2);
if (!transcripts.length) throw new Error("Usage: node tests/bench/cli.js BINARY TRANSCRIPT...");

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "keepsake-bench-"));
const home = path.join(scratch, "home");
const folder = path.join(home, ".claude/projects/-shop");
const session = path.join(folder, "00000000-0000-4000-8000-000000000001.jsonl");
const quiet = ["AUTO_UPDATE", "GLOBAL_INIT", "AUTO_INIT", "TELEMETRY"].map((name) => [`COZEMPIC_NO_${name}`, "1"]);
const env = { HOME: home, PATH: process.env.PATH, LANG: "C.UTF-8", ...Object.fromEntries(quiet) };
const statusInput = path.join(scratch, "status.json");
const model = { id: "claude-sonnet-4-5", display_name: "Sonnet" };
const workspace = { current_dir: home, project_dir: home };
const payload = { session_id: path.parse(session).name, transcript_path: session, cwd: home, model, workspace };
fs.writeFileSync(statusInput, JSON.stringify(payload));

const keepsake = path.resolve(binary);
const work = [
  ["status", `${keepsake} status -s ${session}`, `ccusage statusline --no-cache < ${statusInput}`],
  ["breakdown", `${keepsake} items -s ${session}`, `cozempic diagnose ${session}`],
  ["compact and archive", `${keepsake} compact --apply -s ${session}`, `cozempic treat ${session} --execute`],
  ["history", `${keepsake} history -s ${session}`],
];

/** Mean CPU milliseconds. */
function time(command, transcript) {
  const results = path.join(scratch, "results.json");
  const prepare = `rm -rf ${home}; mkdir -p ${folder}; cp ${transcript} ${session}`;
  const options = ["--style=none", "--warmup=1", "--runs=10", "--prepare", prepare, "--export-json", results];
  execFileSync("unshare", ["-n", "-p", "-f", "--kill-child", "hyperfine", ...options, command], { env, stdio: "pipe" });
  const [{ user, system }] = JSON.parse(fs.readFileSync(results, "utf8")).results;
  return (user + system) * 1000;
}

const isInstalled = (program) => env.PATH.split(path.delimiter).some((bin) => fs.existsSync(path.join(bin, program)));

console.log("| Work | Transcript | keepsake | Peer | Ratio |\n|---|---|---|---|---|");
for (const [name, ours, theirs] of work) {
  for (const transcript of transcripts) {
    const peer = theirs?.split(" ")[0];
    const [own, other] = [time(ours, transcript), peer && isInstalled(peer) && time(theirs, transcript)];
    const size = `${Math.round(fs.statSync(transcript).size / 1e6)} MB`;
    const comparison = other ? `${peer} ${other.toFixed(0)} ms | ${(other / own).toFixed(1)}x` : " | ";
    console.log(`| ${name} | ${size} | ${own.toFixed(1)} ms | ${comparison} |`);
  }
}
fs.rmSync(scratch, { recursive: true });
