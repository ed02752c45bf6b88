// Work that fills a context, for the suites that compact a running agent.
import { until } from "./until.js";

export const TASK = "Fix the totals. Never touch the billing module.";

/** Lines of text that names its part, about 60 bytes each. @param {number | string} part @param {number} lines */
export function bulk(part, lines = 300) {
  return Array.from(
    { length: lines },
    (_, line) => `part ${part} line ${line}: the ledger holds a sum of the day.\n`,
  ).join("");
}

/**
 * Plays a turn that reads one large file and then runs two commands, which push it out of the kept tail.
 * Gives the last request.
 * @param {import("./agents/agent.js").Agent} agent
 * @param {import("./agents/agent.js").Live} live
 * @param {number | string} part
 * @param {string} [more] More text for the file.
 */
export async function work(agent, live, part, more = "") {
  agent.home.write(`part${part}.txt`, more + bulk(part));
  const replies = [`cat part${part}.txt`, "echo one", "echo two"].map((line) => ({ calls: [agent.run(line)] }));
  await live.say(`Read part ${part}.`, [...replies, `Part ${part} is read.`]);
  return agent.model.sent().at(-1);
}

/** Keeps the agent in a turn. Gives the function that ends it. @param {import("./agents/agent.js").Live} live */
export async function holdTurn(live) {
  let answer;
  const turn = live.say("Think it over.", [() => new Promise((resolve) => (answer = resolve))]);
  await until(() => answer);
  return () => {
    answer("Thought over.");
    return turn;
  };
}
