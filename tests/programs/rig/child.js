// The one place where the rig starts a program.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { until } from "./until.js";

/** Throws unless loopback is the only network interface. */
export function assertSealed() {
  const names = readFileSync("/proc/net/dev", "utf8").match(/\S+(?=:)/g);
  if (names.join() !== "lo") {
    throw new Error(`The network is not sealed (${names.join(", ")}). Start the suite with tests/programs/run.`);
  }
}

/** A running program, with all that it has printed so far. */
export class Child {
  stdout = "";
  stderr = "";
  /** The exit code or signal, once it has ended. @type {number | string | undefined} */
  code;

  /**
   * @param {string} command
   * @param {string[]} args
   * @param {{cwd: string, env: Record<string, string | undefined>}} options
   */
  constructor(command, args, { cwd, env }) {
    assertSealed();
    this.commandLine = [command, ...args].join(" ");
    this.process = spawn(command, args, { cwd, env, detached: true });
    this.process.stdout.setEncoding("utf8").on("data", (text) => (this.stdout += text));
    this.process.stderr.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    // A program may end without reading its input; its exit code tells the story.
    this.process.stdin.on("error", () => {});
    this.process.on("error", (error) => (this.stderr += error.message));
    this.process.on("close", (code, signal) => (this.code = code ?? signal));
  }

  /** The finished lines of stdout, each parsed as JSON. @returns {any[]} */
  jsonLines() {
    return this.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  /** The command and the end of its output, for a failure's message. */
  describe() {
    return `${this.commandLine} (exit: ${this.code})\n${this.stdout.slice(-3000)}\n${this.stderr.slice(-3000)}`;
  }

  /**
   * Like `until`, but fails at once if the program ends first.
   * @template T
   * @param {() => T | Promise<T>} condition
   * @param {number} [timeout]
   */
  until(condition, timeout) {
    const check = async () => {
      const hadEnded = this.code !== undefined;
      const value = await condition();
      if (!value && hadEnded) throw new Error(`Ended too early: ${this.describe()}`);
      return value;
    };
    return until(check, { timeout, explain: () => `${condition}\n${this.describe()}` });
  }

  /** Closes stdin and waits for the end. @param {{input?: string, timeout?: number}} [options] */
  async finish({ input, timeout } = {}) {
    this.process.stdin.end(input);
    await this.until(() => this.code !== undefined, timeout);
    return this;
  }

  /** Signals the program's own process group and waits for it to end. @param {NodeJS.Signals} [signal] */
  async stop(signal = "SIGKILL") {
    if (this.code !== undefined) return;
    try {
      process.kill(-this.process.pid, signal);
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
    await this.until(() => this.process.exitCode !== null || this.process.signalCode !== null);
    // A descendant in another group may still hold the pipes, which would keep the suite alive.
    this.process.stdout.destroy();
    this.process.stderr.destroy();
  }
}
