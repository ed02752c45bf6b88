import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { ClaudeCode, Home, MockModel } from "../rig/index.js";

/** The first prompt, and so the title. It would run code in a statusline or a terminal that trusted it. */
export const TASK = "Fix 100%{1+1}%#Error# \x1b[31mtotals";
export const RULE = "Never round before the tax is added.";

/**
 * A session of the real Claude Code that is worth compacting, in a folder with an awkward name.
 * @param {import("node:test").TestContext} test
 * @param {string} [lastAnswer]
 */
export async function workedSession(test, lastAnswer = "The totals add up now.") {
  const home = new Home(test);
  home.project = join(home.root, "my [new] café 店");
  mkdirSync(home.project);
  const model = await MockModel.start(home);
  const agent = new ClaudeCode(home, model);

  const reads = ["cart", "tax", "price"].map((name) => {
    const lines = Array.from({ length: 500 }, (_, line) => `${name}_${line} = compute("${name}", ${line})`);
    home.write(`${name}.py`, lines.join("\n"));
    return { calls: [agent.read(`${name}.py`)] };
  });
  const session = await agent.play([
    { prompt: TASK, replies: [...reads, "The rounding is wrong."] },
    { prompt: RULE, replies: [{ calls: [agent.run("echo checked")] }, "Understood."] },
    { prompt: "Finish.", replies: [{ calls: [agent.run("echo passed")] }, lastAnswer] },
  ]);
  return { home, model, agent, session };
}
