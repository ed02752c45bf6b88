// The real opencode goes on from what we compacted.
import assert from "node:assert/strict";
import { dirname } from "node:path";
import { test } from "node:test";
import { fakeSecret, Opencode, setUp } from "./rig/index.js";

const TASK = "Add discount codes to the cart.";
const PINNED = "Rounding is half-even, as the auditors require.";
const TODO = "Test the discount codes";
const SECRET = fakeSecret();

/** Plays a session with bulky reads, a todo list, an answer worth pinning and a secret. */
async function play({ home, agent }) {
  const names = ["cart", "tax", "stock", "orders"];
  for (const name of names) {
    const lines = Array.from({ length: 400 }, (_, line) => `${name}_price_${line} = compute(${line}, "${name}")`);
    home.write(`${name}.py`, lines.join("\n"));
  }
  home.write("deploy.txt", `token: ${SECRET}\n`);
  const todos = [{ content: TODO, status: "pending", priority: "high" }];
  const live = await agent.live();
  await live.say(TASK, [{ thinking: "Plan first.", calls: [{ name: "todowrite", input: { todos } }] }, PINNED]);
  await live.say("Read the code.", [...names.map((name) => ({ calls: [agent.read(`${name}.py`)] })), "All read."]);
  await live.say(`Deploy with ${SECRET}`, [{ calls: [agent.run("cat deploy.txt")] }, "Deployed."]);
  await live.say("Run the checks.", [{ calls: [agent.run("echo $((6 * 7)) passed")] }, "The checks pass."]);
  await live.close();
  return live.session;
}

/** Pins the answer, and compacts into a new session. */
async function compact(home, session, options = {}) {
  const items = await home.keepsakeJson("items", "-s", session, options);
  await home.keepsake(
    "pin",
    items.find((item) => PINNED.startsWith(item.preview.slice(0, 20))).id,
    "-s",
    session,
    options,
  );
  const result = await home.keepsakeJson("compact", "--apply", "--new-session", "-s", session, options);
  assert.equal(result.applied, true);
  return result;
}

function assertCarriedOn(model, before, request) {
  const has = (kind, text) => request.blocks.some((block) => block.kind === kind && block.text.includes(text));
  for (const text of [TASK, PINNED, "Run the checks.", "The checks pass.", TODO]) assert.ok(has("text", text), text);
  assert.ok(has("call", "6 * 7") && has("result", "42 passed"), "the newest call is still a call");
  assert.ok(JSON.stringify(before.body).includes(SECRET));
  assert.ok(!JSON.stringify(request.body).includes(SECRET));
  assert.ok(request.tokens < before.tokens / 2, `${before.tokens} tokens became ${request.tokens}`);
  assert.deepEqual(model.refusals, []);
  assert.deepEqual(model.sent("summarizer"), []);
}

test("opencode resumes a compacted session, with its todo list", async (t) => {
  const { home, model, agent } = await setUp(t, Opencode, { window: 64_000 });
  const session = await play({ home, agent });
  const before = model.sent().at(-1);
  const { occupancy, state } = await home.keepsakeJson("status");
  assert.deepEqual(
    [occupancy.tokens, occupancy.basis, occupancy.window, occupancy.compactsAt, state],
    [before.usage.input + before.usage.output, "measured", 64_000, 60_000, "ended"],
  );

  const result = await compact(home, session);
  const estimate = (await home.keepsakeJson("status", "-s", result.session.id)).occupancy;
  const request = await agent.shell(result.resumeCommand);
  assertCarriedOn(model, before, request);
  assert.equal(estimate.basis, "estimated");
  assert.ok(Math.abs(estimate.tokens / request.tokens - 1) < 0.1, `~${estimate.tokens} for ${request.tokens} tokens`);

  const live = await agent.live({ session: result.session.id });
  const todos = await live.http("GET", `/session/${live.session}/todo`);
  assert.deepEqual(
    todos.map((todo) => todo.content),
    [TODO],
  );
  assert.match((await agent.resume(session)).text, /cart_price_399/, "the original is untouched");
});

test("an export file is compacted without opencode, into a file that it imports", async (t) => {
  const { home, model, agent } = await setUp(t, Opencode);
  const session = await play({ home, agent });
  const before = model.sent().at(-1);
  await home.run("sh", ["-c", `opencode export ${session} > 'saved chat.json'`]);
  await home.run("opencode", ["session", "delete", session]);

  const result = await compact(home, home.resolve("saved chat.json"), { env: { PATH: home.tmp } });
  assert.equal(dirname(result.session.path), home.project);
  assertCarriedOn(model, before, await agent.shell(result.resumeCommand));
});
