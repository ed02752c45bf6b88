import assert from "node:assert/strict";
import { test } from "node:test";
import { ClaudeCode, setUp, until } from "./rig/index.js";
import { withPlugin } from "./rig/plugin.js";
import { bulk, TASK } from "./rig/work.js";

test("in apply mode, the end of a turn above the threshold compacts the running agent", async (t) => {
  const { home, model, agent } = await setUp(t, ClaudeCode);
  Object.assign(home.env, { KEEPSAKE_AUTO: "apply", KEEPSAKE_AUTO_THRESHOLD: "8" });
  const live = await agent.live({ args: withPlugin(home) });
  const history = () => home.keepsakeJson("history", "-s", live.session);
  await live.say(TASK, ["Yes."]);
  assert.deepEqual(await history(), []);

  const files = ["a", "b", "c", "d"].map((name) => (home.write(`${name}.txt`, bulk(name, 500)), `cat ${name}.txt`));
  const steps = [...files, "echo one", "echo two"].map((line) => ({ calls: [agent.run(line)] }));
  await live.say("Read them all.", [...steps, "They are read."]);
  const before = model.sent().at(-1);
  const last = await until(async () => (await history()).find((compaction) => compaction.phase === "done"));
  assert.match(last.trigger, /^auto \(recommend at \d+%, low risk\)$/);

  await until(async () => (await home.keepsakeJson("status", "-s", live.session)).state === "idle");
  await live.say("Go on.", ["Done."]);
  const after = await until(() => model.sent().find((request) => request.text.includes("Go on.")));
  assert.ok(after.tokens < before.tokens / 2 && after.text.includes(TASK));
  assert.deepEqual([model.refusals, model.sent("summarizer")], [[], []]);
});
