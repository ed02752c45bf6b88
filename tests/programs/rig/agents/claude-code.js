import { randomUUID } from "node:crypto";
import { program } from "../programs.js";
import { Agent } from "./agent.js";

const KEY = "dummy-key-for-the-mock-model";
const STREAM_JSON = ["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"];

export class ClaudeCode extends Agent {
  id = "claude-code";
  ready = /^❯/m;

  /** @param {{older?: boolean, settings?: object}} [options] `older` picks the older pinned version. */
  constructor(home, model, { older = false, settings } = {}) {
    super(home, model);
    home.link("claude", program(older ? "claude-older" : "claude"));
    Object.assign(home.env, {
      ANTHROPIC_BASE_URL: model.url,
      ANTHROPIC_API_KEY: KEY,
      CLAUDE_CODE_TMPDIR: home.tmp,
      CLAUDE_CODE_MAX_RETRIES: "0",
      CLAUDE_CODE_GATEWAY_HINT_HEADERS: "1",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_AUTOUPDATER: "1",
    });
    const state = {
      hasCompletedOnboarding: true,
      hasSeenAutoDefaultNudge: true,
      theme: "dark",
      customApiKeyResponses: { approved: [KEY.slice(-20)], rejected: [] },
      projects: { [home.project]: { hasTrustDialogAccepted: true } },
    };
    home.write("~/.claude.json", JSON.stringify(state));
    const permissions = { defaultMode: "default", allow: ["Bash", "Read", "Edit", "Write"] };
    home.write("~/.claude/settings.json", JSON.stringify({ permissions, ...settings }));
  }

  /** @param {string} path */
  read(path) {
    return { name: "Read", input: { file_path: this.home.resolve(path) } };
  }

  /** @param {string} command */
  run(command) {
    return { name: "Bash", input: { command } };
  }

  /** @param {string} path @param {string} before @param {string} after */
  edit(path, before, after) {
    return { name: "Edit", input: { file_path: this.home.resolve(path), old_string: before, new_string: after } };
  }

  /**
   * A stream-json process. A prompt may be a slash command or a list of content blocks. `events()` gives its output.
   * @param {import("./agent.js").Launch} [launch]
   * @returns {Promise<import("./agent.js").Live & {events: () => any[]}>}
   */
  async live({ session, args = [] } = {}) {
    const id = session ?? randomUUID();
    const child = this.home.start("claude", [...STREAM_JSON, session ? "--resume" : "--session-id", id, ...args]);
    const finishedTurns = () => child.jsonLines().filter((event) => event.type === "result").length;
    const say = async (content, replies) => {
      const before = finishedTurns();
      const [request] = await this.model.during(replies, () => {
        child.process.stdin.write(`${JSON.stringify({ type: "user", message: { role: "user", content } })}\n`);
        return child.until(() => finishedTurns() > before);
      });
      return request;
    };
    return { session: id, child, say, events: () => child.jsonLines(), close: () => child.finish() };
  }

  /** @type {Agent["play"]} */
  async play(turns, launch) {
    const live = await this.live(launch);
    for (const { prompt, replies } of turns) await live.say(prompt, replies);
    const child = await live.close();
    if (child.code !== 0) throw new Error(`Failed: ${child.describe()}`);
    return live.session;
  }

  /** @param {string} prompt @param {import("./agent.js").Launch} launch */
  oneShot(prompt, launch) {
    return this.play([{ prompt }], launch);
  }
}
