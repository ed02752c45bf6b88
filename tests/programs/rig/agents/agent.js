import { Terminal } from "../terminal.js";

/** @typedef {import("../model/mock.js").Script} Script */
/** @typedef {import("../model/request.js").Request} Request */
/** @typedef {{prompt: string, replies?: Script}} Turn */
/** @typedef {{session?: string, args?: string[]}} Launch A session to go on with, and more arguments for the agent. */

/**
 * An agent's process that stays open between prompts.
 * @typedef {object} Live
 * @property {string} session
 * @property {import("../child.js").Child} child
 * @property {(prompt: string, replies?: Script) => Promise<Request | undefined>} say Waits for the end of the turn,
 *   and gives its first main request.
 * @property {() => Promise<unknown>} close
 */

/**
 * What all drivers share. A driver points its agent at the mock through the home's files and environment, never through
 * flags, so that the agent finds the mock when the product or a shell starts it too.
 *
 * Each has `id` (the product's name for it), `ready` (what its screen shows when it takes a prompt) and
 * `oneShot(prompt, launch)`, which runs one turn in a new process and gives the session's id.
 */
export class Agent {
  /**
   * @param {import("../home.js").Home} home
   * @param {import("../model/mock.js").MockModel} model
   */
  constructor(home, model) {
    this.home = home;
    this.model = model;
  }

  /**
   * Plays turns and gives the session's id. The agent has ended when this returns.
   * @param {Turn[]} turns
   * @param {Launch} [launch]
   * @returns {Promise<string>}
   */
  async play(turns, { session, args } = {}) {
    for (const { prompt, replies } of turns) {
      if (replies) this.model.script(replies);
      session = await this.oneShot(prompt, { session, args });
    }
    return session;
  }

  /**
   * Adds one turn to a session in a new process, and gives the first main request that it sent.
   * @param {string} session
   * @param {string} [prompt]
   * @param {{replies?: Script, args?: string[]}} [options]
   * @returns {Promise<Request>}
   */
  async resume(session, prompt = "What next?", { replies, args } = {}) {
    const [request] = await this.model.during(replies, () => this.oneShot(prompt, { session, args }));
    if (!request) throw new Error(`${this.id} resumed ${session} but sent no request.`);
    return request;
  }

  /** Starts the agent's own interface from a shell command line, and waits for it. @param {string} commandLine */
  async terminal(commandLine) {
    const terminal = await Terminal.open(this.home, commandLine);
    await terminal.shows(this.ready);
    return terminal;
  }

  /**
   * Runs a command line as a person would, types a one-line prompt, and gives the request that the agent sent.
   * @param {string} commandLine
   * @param {string} [prompt]
   * @returns {Promise<Request>}
   */
  async shell(commandLine, prompt = "What next?") {
    const answer = `Answer number ${this.model.requests.length}.`;
    const terminal = await this.terminal(commandLine);
    const [request] = await this.model.during([answer], async () => {
      await terminal.enter(prompt);
      await terminal.shows(answer);
    });
    await terminal.close();
    return request;
  }
}
