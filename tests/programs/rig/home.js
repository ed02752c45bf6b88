import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { assertSealed, Child } from "./child.js";
import { keepsakeBinary, program } from "./programs.js";

/** @typedef {{cwd?: string, env?: Record<string, string | undefined>}} StartOptions */
/** @typedef {StartOptions & {input?: string, timeout?: number, check?: boolean}} RunOptions */

/** A scratch user: a HOME, a git project beside it, and the environment of every program that they start. */
export class Home {
  #cleanups = [];

  /** @param {import("node:test").TestContext} [test] Without one, call `cleanup` yourself. */
  constructor(test) {
    assertSealed();
    this.root = mkdtempSync(join(tmpdir(), "h"));
    test?.after(() => this.cleanup());
    [this.path, this.project, this.bin, this.tmp] = ["home", "shop", "bin", "tmp"].map((name) => {
      mkdirSync(join(this.root, name));
      return join(this.root, name);
    });
    /** @type {Record<string, string>} */
    this.env = {
      HOME: this.path,
      PATH: `${this.bin}:/usr/bin:/bin`,
      TMPDIR: this.tmp,
      LANG: "C.UTF-8",
      TERM: "xterm-256color",
      SHELL: "/bin/bash",
    };
    // Every agent is linked, so that a copy installed on the machine is never the one found.
    for (const name of ["claude", "codex", "opencode", "aider"]) this.link(name, program(name));
    this.link("node", process.execPath);
    this.link("keepsake", process.env.KEEPSAKE_BIN);
    this.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n");
    execFileSync("git", ["init", "--quiet"], { cwd: this.project, env: this.env });
  }

  /** Resolves a path against the project, or against HOME if it starts with `~/`. @param {string} path */
  resolve(path) {
    return path.startsWith("~/") ? join(this.path, path.slice(2)) : resolve(this.project, path);
  }

  /**
   * Writes a file, making its folders, and returns its full path.
   * @param {string} path
   * @param {string | Buffer} content
   */
  write(path, content) {
    const file = this.resolve(path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    return file;
  }

  /** @param {string} path */
  read(path) {
    return readFileSync(this.resolve(path), "utf8");
  }

  /**
   * Puts a program on the PATH.
   * @param {string} name
   * @param {string} target
   */
  link(name, target) {
    rmSync(join(this.bin, name), { force: true });
    symlinkSync(target, join(this.bin, name));
  }

  /**
   * Starts a program in the project. It is stopped at cleanup.
   * @param {string} command
   * @param {string[]} [args]
   * @param {StartOptions} [options]
   */
  start(command, args = [], { cwd = this.project, env } = {}) {
    const child = new Child(command, args, { cwd, env: { ...this.env, ...env } });
    this.onCleanup(() => child.stop());
    return child;
  }

  /**
   * Runs a program to its end. Throws if it fails, unless `check` is false.
   * @param {string} command
   * @param {string[]} [args]
   * @param {RunOptions} [options]
   */
  async run(command, args = [], { check = true, ...options } = {}) {
    const child = await this.start(command, args, options).finish(options);
    if (check && child.code !== 0) throw new Error(`Failed: ${child.describe()}`);
    return child;
  }

  /** Runs the product. The last argument may be options. @param {...(string | RunOptions)} args */
  async keepsake(...args) {
    const options = typeof args.at(-1) === "object" ? args.pop() : {};
    return this.run(keepsakeBinary(), args, options);
  }

  /** Runs the product with `--json` and parses what it prints. @param {...(string | RunOptions)} args */
  async keepsakeJson(...args) {
    const end = args.findLastIndex((argument) => typeof argument === "string") + 1;
    return JSON.parse((await this.keepsake(...args.toSpliced(end, 0, "--json"))).stdout);
  }

  /** Cleanups run newest first. @param {() => unknown} action */
  onCleanup(action) {
    this.#cleanups.push(action);
  }

  /** Stops what was started. The files stay until `run` removes them, when no process is left to write more. */
  async cleanup() {
    while (this.#cleanups.length) await this.#cleanups.pop()();
    if (process.env.KEEPSAKE_KEEP) console.log(`Kept ${this.root}`);
  }
}
