// A scratch user with invented sessions, and the timing of commands there.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { conversation } from "./conversation.js";
import { FORMATS } from "./formats.js";

export const BINARY = process.env.KEEPSAKE_BIN;
const QUIET_PEERS = ["AUTO_UPDATE", "GLOBAL_INIT", "AUTO_INIT", "TELEMETRY"].map((name) => [
  `COZEMPIC_NO_${name}`,
  "1",
]);
const BATCH_BYTES = 32e6;

export class Home {
  constructor() {
    this.root = fs.mkdtempSync(path.join(os.tmpdir(), "bench-"));
    this.path = path.join(this.root, "home");
    this.project = path.join(this.path, "shop");
    this.store = path.join(this.path, "keepsake");
    fs.mkdirSync(path.join(this.project, ".git"), { recursive: true });
    const { PATH, LANG } = process.env;
    const env = { PATH, LANG, HOME: this.path, KEEPSAKE_HOME: this.store, ...Object.fromEntries(QUIET_PEERS) };
    this.options = { env, cwd: this.project, encoding: "utf8", maxBuffer: 1 << 30, stdio: "pipe" };
  }

  /** Writes a session of at least this size, which ends with a turn and holds at least `least` tokens. */
  invent(agent, megabytes, { cwd = this.project, least = 100_000, ...options } = {}) {
    const { id, file, head = "", text } = FORMATS[agent](this.path, cwd);
    const steps = conversation(options);
    const put = (batch) => {
      if (agent !== "opencode") return fs.appendFileSync(file, batch);
      execFileSync("sqlite3", ["-bail", file], { input: batch.replace("INSERT", "BEGIN; INSERT") + "COMMIT;" });
    };
    fs.mkdirSync(path.dirname(file), { recursive: true });
    let [batch, written, step] = [head, 0];
    do {
      batch += text((step = steps.next().value));
      if (batch.length > BATCH_BYTES && !step.answer) {
        put(batch);
        [written, batch] = [written + batch.length, ""];
      }
    } while (written + batch.length < megabytes * 1e6 || !step.answer || step.tokens < least);
    put(batch);
    return { agent, id, file, name: agent === "opencode" ? id : file, append: (step) => put(text(step)) };
  }

  keepsake(...words) {
    return JSON.parse(execFileSync(BINARY, [...words, "--json"], this.options));
  }

  /** Makes each timed run start from the home as it is now. Only a command that `rewrites` gets true copies. */
  freeze() {
    this.frozen = path.join(this.root, "frozen");
    execFileSync("sh", ["-c", `rm -rf ${this.frozen}; ${this.#copy(this.path, this.frozen)}`]);
  }

  #copy(from, to, rewrites) {
    const store = `rm -rf ${to}/keepsake; [ ! -d ${from}/keepsake ] || cp -a ${from}/keepsake ${to}/`;
    return `cp -a${rewrites ? "" : "l"} ${from} ${to}; ${store}`;
  }

  /** Median wall and mean CPU time in milliseconds, and peak memory in MiB. */
  time(command, { input, runs = 10, rewrites = false, warmup = 1 } = {}) {
    const [results, stdin] = ["results.json", "stdin"].map((name) => path.join(this.root, name));
    fs.writeFileSync(stdin, input ? JSON.stringify(input) : "");
    const flags = ["--shell=none", `--warmup=${warmup}`, `--runs=${runs}`, "--input", stdin, "--export-json", results];
    // The project's folder stays, because it is the working folder.
    const empty = `find ${this.path} -mindepth 1 ! -path ${this.project} -delete`;
    const thaw = `${empty}; ${this.#copy(`${this.frozen}/.`, this.path, rewrites)}`;
    if (this.frozen) flags.push("--prepare", `sh -c '${thaw}'`, "--cleanup", `sh -c '${thaw}'`);
    execFileSync("hyperfine", [...flags, command], this.options);
    const [{ median, user, system, memory_usage_byte }] = JSON.parse(fs.readFileSync(results, "utf8")).results;
    return { wall: median * 1000, cpu: (user + system) * 1000, memory: Math.max(...memory_usage_byte) / 2 ** 20 };
  }

  remove() {
    fs.rmSync(this.root, { recursive: true });
  }
}
