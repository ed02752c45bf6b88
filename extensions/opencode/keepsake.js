// keepsake's plugin for opencode. `keepsake setup opencode --remove` deletes it.
// No hook here may throw, since that would fail the user's prompt.
import { execFile } from "node:child_process";

const KEEPSAKE = "@KEEPSAKE@";
const PATIENCE_MS = 5000;
const OUR_TOOL = /^keepsake_(recall|search|status|pin)$/;

/**
 * The session's pins as text, or nothing if there are none or keepsake fails.
 * @param {string} session
 * @returns {Promise<string | undefined>}
 */
function pinsOf(session) {
  return new Promise((resolve, reject) => {
    const options = { timeout: PATIENCE_MS, killSignal: "SIGKILL" };
    const child = execFile(KEEPSAKE, ["hook", "opencode"], options, (error, output) =>
      error ? reject(error) : resolve(output),
    );
    child.stdin.on("error", reject);
    child.stdin.end(JSON.stringify({ event: "compacting", session }));
  })
    .then((output) => JSON.parse(output).text)
    .catch(() => undefined);
}

export const Keepsake = async () => {
  /** The pins of each session whose summary is being written. @type {Map<string, string>} */
  const summarizing = new Map();
  return {
    /** @param {{mcp?: Record<string, object>}} config */
    async config(config) {
      config.mcp ??= {};
      config.mcp.keepsake ??= { type: "local", command: [KEEPSAKE, "mcp"], timeout: PATIENCE_MS };
    },

    /** @param {{tool: string, sessionID: string}} call @param {{args?: Record<string, unknown>}} output */
    async "tool.execute.before"(call, output) {
      if (OUR_TOOL.test(call.tool) && output.args) output.args.session = call.sessionID;
    },

    /** @param {{sessionID: string}} input @param {{context: string[]}} output */
    async "experimental.session.compacting"({ sessionID }, output) {
      const pins = await pinsOf(sessionID);
      if (!pins) return;
      output.context.push(pins);
      summarizing.set(sessionID, pins);
    },

    /**
     * A model paraphrases, so the pins also follow its summary as they are.
     * @param {{sessionID: string}} input
     * @param {{text: string}} output
     */
    async "experimental.text.complete"({ sessionID }, output) {
      const pins = summarizing.get(sessionID);
      summarizing.delete(sessionID);
      if (pins && !output.text.includes(pins)) output.text += `\n\n${pins}`;
    },

    /** @param {{event: {type: string, properties?: {sessionID?: string}}}} input */
    async event({ event }) {
      if (["session.idle", "session.compacted"].includes(event.type)) summarizing.delete(event.properties?.sessionID);
    },
  };
};
