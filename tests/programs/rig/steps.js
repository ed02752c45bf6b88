// Killing the product at a chosen system call, with strace. Only its main thread is traced, and none of its children.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { keepsakeBinary, program } from "./programs.js";
import { until } from "./until.js";

/** The calls by which a process changes what others see. A `?` allows for one that this processor lacks. */
const CALLS = "write,fsync,fdatasync,?rename,renameat,renameat2,?link,linkat,?unlink,unlinkat,sendto,clone,clone3";

/** The `nth` call of its name, as strace printed it. @typedef {{call: string, nth: number, line: string}} Step */

const logOf = (home) => join(home.root, "strace.log");

/**
 * The words that run the product under strace.
 * @param {import("./home.js").Home} home
 * @param {Step} [step] The product is killed just before it.
 * @param {string[]} [more] More options for strace.
 */
export function traced(home, step, more = []) {
  const kill = step ? [`--inject=${step.call}:signal=KILL:when=${step.nth}`] : [];
  const options = [`--output=${logOf(home)}`, `--trace=${CALLS},wait4`, "--signal=none", "--decode-fds=path"];
  return [program("strace"), ...options, ...kill, ...more, keepsakeBinary()];
}

/**
 * Runs the product under strace.
 * @param {import("./home.js").Home} home
 * @param {string[]} args
 * @param {Step} [step] The product is killed just before it.
 * @param {string[]} [more] More options for strace.
 */
export function runTraced(home, args, step, more) {
  const [command, ...words] = traced(home, step, more);
  return home.run(command, [...words, ...args], { check: !step });
}

/** The steps of the last traced run. Waiting for a child is one, and so is printing. @param {import("./home.js").Home} home */
export function stepsTaken(home) {
  const counts = {};
  return Array.from(readFileSync(logOf(home), "utf8").matchAll(/^(\w+)\(.*/gm), ([line, call]) => {
    counts[call] = (counts[call] ?? 0) + 1;
    return { call, nth: counts[call], line: line.replaceAll(home.root, "").slice(0, 160) };
  }).filter(({ line }, index, all) => {
    const repeated = line.match(/^wait4|^write\(1</)?.[0];
    return !repeated || all.findIndex((step) => step.line.startsWith(repeated)) === index;
  });
}

/** Whether the last traced run was killed. @param {import("./home.js").Home} home */
export const wasKilled = (home) => / = \?$/m.test(readFileSync(logOf(home), "utf8"));

/** Waits until no process is left that names one of `words`. @param {import("./home.js").Home} home @param {string[]} words */
export function ended(home, ...words) {
  return until(async () => (await home.run("pgrep", ["--full", "--", words.join("|")], { check: false })).code === 1);
}

/** The temporary files and locks of ours that a home holds. @param {import("./home.js").Home} home */
export function leftovers(home) {
  return readdirSync(home.root, { recursive: true }).filter((path) => /\/\.keepsake-|keepsake\/locks\/./.test(path));
}
