import { join } from "node:path";
import { program, repository, until } from "../rig/index.js";

/** A Lua expression for a string. JSON's escapes are not Lua's. @param {string} text */
export const quoted = (text) => `[==[${text}]==]`;

/** Headless Neovim with the plugin on its runtimepath, and no other configuration. */
export class Neovim {
  #child;

  /**
   * @param {import("../rig/home.js").Home} home
   * @param {"nvim" | "nvim-older"} name
   */
  constructor(home, name) {
    const plugin = `lua vim.opt.runtimepath:prepend(${quoted(join(repository, "neovim"))})`;
    const remote = `lua dofile(${quoted(join(repository, "tests/programs/editors/remote.lua"))})`;
    this.#child = home.start(program(name), ["--headless", "--clean", "-n", "--cmd", plugin, "-c", remote]);
  }

  /** Runs a chunk of Lua and gives what it returns. @param {string} chunk */
  async lua(chunk) {
    const number = this.#child.jsonLines().length;
    this.#child.process.stdin.write(`${JSON.stringify(chunk)}\n`);
    const { ran, value } = await this.#child.until(() => this.#child.jsonLines()[number]);
    if (!ran) throw new Error(`${value}\nin: ${chunk}`);
    return value;
  }

  /** @param {string} line */
  command(line) {
    return this.lua(`vim.cmd(${quoted(line)})`);
  }

  /** Types keys in normal mode, with mappings. @param {string} keys */
  type(keys) {
    return this.lua(`vim.api.nvim_feedkeys(vim.keycode(${quoted(keys)}), "mx", false)`);
  }

  /**
   * Waits until a Lua expression is a string that matches, and gives the string.
   * @param {string} expression
   * @param {RegExp} wanted
   */
  async shows(expression, wanted) {
    let last;
    const matches = async () =>
      typeof (last = await this.lua(`return ${expression}`)) === "string" && wanted.test(last);
    const explain = async () => `${expression} should match ${wanted}:\n${last}\n${await this.errors()}`;
    await until(matches, { explain });
    return last;
  }

  /** Puts the cursor on the first line of the buffer that holds the text. @param {string} text */
  goTo(text) {
    return this.lua(`vim.fn.cursor(1, 1) assert(vim.fn.search("\\\\V" .. ${quoted(text)}, "c") > 0, "no such line")`);
  }

  /** Waits for a picker, and takes its first entry that matches. @param {RegExp} wanted */
  async pick(wanted) {
    const labels = await this.shows(`table.concat(vim.seen.labels or {}, "\\n")`, new RegExp(wanted, "m"));
    await this.lua(`vim.seen.choose(${labels.split("\n").findIndex((label) => wanted.test(label)) + 1})`);
  }

  /** The errors that the plugin showed since the last call, and any that Lua threw. */
  errors() {
    return this.lua(`
      local failed = vim.iter(vim.seen.notices):map(function(notice) return notice.failed and notice.message or nil end)
      local errors = vim.trim(failed:join("\\n") .. "\\n" .. vim.v.errmsg)
      vim.seen.notices, vim.v.errmsg = {}, ""
      return errors`);
  }
}
