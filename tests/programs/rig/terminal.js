import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { program } from "./programs.js";
import { until } from "./until.js";

/** A shell command line in a real terminal (a private tmux server), for programs that draw a screen. */
export class Terminal {
  #home;
  #socket;
  #server;
  #pid;

  /**
   * @param {import("./home.js").Home} home
   * @param {string} commandLine
   * @param {{columns?: number, rows?: number}} [size]
   */
  static async open(home, commandLine, { columns = 140, rows = 45 } = {}) {
    const terminal = new Terminal();
    terminal.#home = home;
    terminal.#socket = join(home.tmp, `tmux-${randomUUID().slice(0, 8)}`);
    // The screen outlives the program, so that a failure can show its last words.
    const config = home.write(`${terminal.#socket}.conf`, "set -g remain-on-exit on\nset -g status off\n");
    terminal.#server = home.start(program("tmux"), ["-D", "-u", "-f", config, "-S", terminal.#socket]);
    await terminal.#server.until(() => existsSync(terminal.#socket));
    const session = ["new-session", "-d", "-P", "-F", "#{pane_pid}", "-x", `${columns}`, "-y", `${rows}`];
    terminal.#pid = Number(await terminal.#tmux([...session, "bash", "-c", commandLine]));
    home.onCleanup(() => terminal.close());
    return terminal;
  }

  async #tmux(args, input) {
    return (await this.#home.run(program("tmux"), ["-N", "-S", this.#socket, ...args], { input })).stdout;
  }

  /** The text that a person would see. */
  screen() {
    return this.#tmux(["capture-pane", "-p", "-J"]);
  }

  /**
   * Like `until`, with the screen in the failure's message.
   * @template T
   * @param {() => T | Promise<T>} condition
   */
  until(condition) {
    return until(condition, { explain: async () => `${condition}\n${await this.screen()}` });
  }

  /** Waits until the screen shows something. @param {string | RegExp} wanted */
  shows(wanted) {
    return this.until(async () => {
      const screen = await this.screen();
      return (typeof wanted === "string" ? screen.includes(wanted) : wanted.test(screen)) && screen;
    });
  }

  /** Presses keys by their tmux names, such as `Enter` or `C-c`. @param {...string} keys */
  async press(...keys) {
    await this.#tmux(["send-keys", ...keys]);
  }

  /** Pastes one short line, waits for it to be drawn, and presses Enter. @param {string} line */
  async enter(line) {
    const before = await this.screen();
    await this.#tmux(["load-buffer", "-", ";", "paste-buffer", "-p", "-d"], line);
    await this.until(async () => {
      const screen = await this.screen();
      return screen !== before && screen.includes(line.slice(0, 30));
    });
    await this.press("Enter");
  }

  /** Hangs up, as closing the window would, and waits: agents write to their files as they exit. */
  async close() {
    await this.#server.stop("SIGTERM");
    await until(() => !existsSync(`/proc/${this.#pid}`));
  }
}
