import assert from "node:assert/strict";
import { test } from "node:test";
import { ClaudeCode, fakeSecret, setUp } from "./rig/index.js";

const TASK = "Fix the cart total.\nKeep the “public” API as it is.";
const RULE = "Never edit the files under migrations.";

const source = (name) =>
  Array.from({ length: 500 }, (_, line) => `def ${name}_step_${line}(x): return x + ${line}`).join("\n");

/** A session with a task, a rule, a secret, bulky reads, thinking and parallel calls. */
async function playWork(home, agent, secret) {
  for (const name of ["cart", "tax", "stock", "invoice"]) home.write(`${name}.py`, source(name));
  home.write(".env", `TOKEN=${secret}\n`);
  home.write("schema.sql", "create table orders (id integer);\n");
  home.write("newest.py", "NEWEST_RATE = 0.2\n");
  return agent.play([
    {
      prompt: TASK,
      replies: [{ thinking: "Read first.", calls: [agent.read("cart.py"), agent.read("tax.py")] }, "Tax is missing."],
    },
    { prompt: RULE, replies: [{ calls: [agent.read("schema.sql"), agent.run("cat .env")] }, "Understood."] },
    {
      prompt: "Go on.",
      replies: [
        { calls: [agent.read("stock.py")] },
        { calls: [agent.read("invoice.py")] },
        { thinking: "One more.", text: "Now the rate.", calls: [agent.read("newest.py")] },
        { thinking: "Enough.", text: "The rate is 20 percent." },
      ],
    },
  ]);
}

for (const older of [false, true]) {
  test(`Claude Code${older ? " (older)" : ""} resumes a compacted session with all that must stay`, async (t) => {
    const { home, model, agent } = await setUp(t, ClaudeCode, { older });
    const secret = fakeSecret("github", 1);
    const session = await playWork(home, agent, secret);
    const last = model.sent().at(-1);
    assert.ok(last.text.includes(secret));

    const status = await home.keepsakeJson("status");
    assert.equal(status.id, session);
    assert.equal(status.occupancy.tokens, last.usage.input + last.usage.output);
    const items = await home.keepsakeJson("items");
    const idOf = (words) => items.find((item) => item.preview.includes(words)).id;
    await home.keepsake("pin", idOf("schema.sql"));
    const preview = await home.keepsakeJson("compact");
    const done = await home.keepsakeJson("compact", "--apply", "--plan", preview.planId);

    const request = await agent.resume(done.session.id, "What next?");
    const kept = [TASK, RULE, "create table orders", "Now the rate.", "NEWEST_RATE = 0.2", "The rate is 20 percent."];
    for (const text of kept) assert.ok(request.text.includes(text), `the request lacks ${text}`);
    assert.ok(!request.text.includes(secret) && !request.text.includes("def stock_step_250(x)"));
    assert.ok(!request.blocks.some((block) => block.kind === "thinking"));
    const error = Math.abs(preview.after.tokens - request.tokens) / request.tokens;
    t.diagnostic(`previewed ${preview.after.tokens}, sent ${request.tokens}, before ${preview.before.tokens}`);
    assert.ok(error < 0.1, `previewed ${preview.after.tokens} tokens, but ${request.tokens} were sent`);

    assert.match((await home.keepsake("recall", idOf("stock.py"))).stdout, /def stock_step_250\(x\)/);
    assert.equal((await home.keepsakeJson("history"))[0].phase, "done");
    assert.deepEqual([model.refusals, model.sent("summarizer")], [[], []]);
  });
}

test("the printed command resumes in Claude Code's own interface, and a turn shows as busy", async (t) => {
  const { home, model, agent } = await setUp(t, ClaudeCode);
  await playWork(home, agent, fakeSecret("github", 2));
  const done = await home.keepsakeJson("compact", "--apply", "--new-session");
  assert.equal((await home.keepsakeJson("status")).state, "ended");
  assert.ok((await agent.shell(done.resumeCommand)).text.includes(RULE));

  const live = await agent.live({ session: done.session.id });
  let during;
  await live.say("Go on.", [async () => ((during = await home.keepsakeJson("status")), "Yes.")]);
  assert.equal(during.state, "busy");
  await live.close();
  assert.deepEqual(model.refusals, []);
});
