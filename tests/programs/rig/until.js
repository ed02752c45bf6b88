import { setTimeout as sleep } from "node:timers/promises";

/**
 * Polls until `condition` gives a truthy value, and returns that value. An exception ends the wait.
 * @template T
 * @param {() => T | Promise<T>} condition
 * @param {{timeout?: number, explain?: () => string | Promise<string>}} [options] `explain` words the failure.
 * @returns {Promise<T>}
 */
export async function until(condition, { timeout = 90_000, explain = () => String(condition) } = {}) {
  const deadline = Date.now() + timeout;
  for (let pause = 10; ; pause = Math.min(pause * 2, 200)) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Still waiting after ${timeout} ms: ${await explain()}`);
    await sleep(pause);
  }
}
