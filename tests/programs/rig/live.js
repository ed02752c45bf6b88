import { ClaudeCode, setUp, until } from "./index.js";
import { TASK } from "./work.js";

export const PINNED = "The rounding rule is half to even.";

/**
 * A running agent that can be compacted in place, with one turn behind it whose answer is pinned.
 * @param {import("node:test").TestContext} test
 * @param {Parameters<typeof setUp>[1]} Driver
 * @param {object} [options] The driver's options.
 */
export async function startLive(test, Driver, options) {
  const { home, model, agent } = await setUp(test, Driver, options);
  if (Driver === ClaudeCode) await home.keepsake("setup", agent.id, "--yes");
  const live = await agent.live();
  const keepsake = (...args) => home.keepsakeJson(...args, "-s", live.session);
  const idle = () => until(async () => (await keepsake("status").catch(() => ({}))).state === "idle");
  await live.say(TASK, [PINNED]);
  await idle();
  await until(async () => (await keepsake("items")).some((item) => item.preview === PINNED));
  await keepsake("pin", "last");
  const phases = async () => (await keepsake("history")).map((compaction) => compaction.phase);
  return { home, model, agent, live, keepsake, idle, phases };
}
