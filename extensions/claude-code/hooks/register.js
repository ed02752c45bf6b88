// Pipes Claude Code's compactions and `/keepsake` to `keepsake hook`, which decides everything.

const HOOK = ["@KEEPSAKE@", "hook", "claude-code"];
const PATIENCE_MS = 20_000;
const POLL_MS = 200;
/** The words after `/compact` that ask for Claude Code's own compaction, and those that mark an answer to the bell. */
const NATIVE = /^--native(\s+|$)/;
const QUEUED = "--queued";

/** The session that keepsake was last told of, the file that it writes to ask for a compaction, and its last text. */
const listening = { session: "", bell: "", rung: "" };
let isMidTurn = false;
let isPolling = false;

/**
 * Sends one payload and gives the reply. It throws if keepsake is missing, crashes or hangs.
 * @param {any} $ The plugin API.
 * @param {Record<string, unknown>} payload
 * @returns {Promise<Record<string, any>>}
 */
async function ask($, payload) {
  const stdin = JSON.stringify({ session_id: await $.session.id(), ...payload });
  const { stdout, stderr, exitCode } = await $.process.run(HOOK, { stdin, timeoutMs: PATIENCE_MS });
  if (exitCode !== 0 || !stdout) throw new Error(stderr.trim() || `it ended with code ${exitCode}`);
  return JSON.parse(stdout);
}

/** @param {any} $ The plugin API. */
async function poll($) {
  // `/clear` and `/resume` change the session without starting the plugin again.
  const session = await $.session.id();
  if (session !== listening.session) {
    Object.assign(listening, { session, bell: "" });
    listening.bell = (await ask($, { hook_event_name: "ModuleListen" })).bell;
  }
  if (isMidTurn || !listening.bell || !(await $.fs.exists(listening.bell))) return;
  const rung = await $.fs.read(listening.bell);
  if (rung === listening.rung) return;
  listening.rung = rung;
  // `$.session.compact()` would skip this plugin's own hook.
  await $.command.run({ command: "compact", args: QUEUED });
}

/** @param {(event: string, ...rest: any[]) => unknown} on */
export function register(on) {
  on("session.start", async ($, e, next) => {
    $.clock.every(POLL_MS, async () => {
      if (isPolling) return;
      isPolling = true;
      // Whoever rang learns of a failure from the silence.
      await poll($).catch(() => {});
      isPolling = false;
    });
    await $.command.register({
      name: "keepsake",
      description: "See the context, and choose what stays",
      argumentHint: "status|items|pin|drop|note|history|show",
    });
    return next(e);
  });

  on("turn.start", async ($, e, next) => {
    if (!e.agentId) isMidTurn = true;
    return next(e);
  });

  on("turn.complete", async ($, e, next) => {
    if (!e.agentId) isMidTurn = false;
    // If keepsake did not answer, the next poll asks again.
    if (!listening.bell) listening.session = "";
    return next(e);
  });

  on("command.run", { command: "keepsake" }, async ($, e) => {
    const reply = await ask($, { hook_event_name: "UserPromptSubmit", prompt: `/keepsake ${e.args}` }).catch(
      (error) => ({ reason: `keepsake did not answer: ${error.message}` }),
    );
    return { text: reply.reason, isTextDisplayOnly: true };
  });

  on("session.compact", async ($, e, next) => {
    const instructions = e.instructions ?? "";
    if (NATIVE.test(instructions)) return next({ ...e, instructions: instructions.replace(NATIVE, "") });
    if (e.trigger === "precompute") return { skip: "keepsake needs no summary in advance" };
    const isQueued = instructions === QUEUED;
    const reply = await ask($, {
      hook_event_name: "ModuleCompact",
      agent_id: e.agentId,
      trigger: isQueued ? "bell" : e.trigger,
      instructions,
      handles: e.messages.map((message) => message.handle),
    }).catch((error) => ({ [isQueued ? "skip" : "giveWay"]: `keepsake did not answer: ${error.message}` }));
    if (reply.messages) return { messages: reply.messages };
    if (reply.skip) return { skip: `${reply.skip} \`/compact --native\` runs Claude Code's own.` };
    if (!e.agentId) $.ui.log(`Claude Code's own compaction runs instead. ${reply.giveWay}`);
    return next(e);
  });
}
