import assert from "node:assert/strict";
import { test } from "node:test";
import { Aider, fakeSecret, setUp, until } from "./rig/index.js";

const GOAL = "Goal: add discount codes.\n\n    keep this indent\n# and this heading\n> and this quote";
const PIN = "Rule 7 is this.\n# Never\n> change the signature\n#### of total().";
const EDIT = "cart.py\n```\n# totals\ndef total(items):\n    return 0\n```";

const textsOf = (request, role) => request.blocks.filter((block) => block.role === role).map((block) => block.text);

test("Aider resumes a compacted chat with the pin, without the secret, and summarizes nothing", async (t) => {
  // With this window Aider would summarize any history over 2,000 tokens.
  const { home, model, agent } = await setUp(t, Aider, { window: 32_000 });
  const secret = fakeSecret();
  const filler = (step) => `Step ${step}. ${`We weighed option ${step} at length. `.repeat(300)}`;
  const longPrompt = `Mind these cases: ${Array.from({ length: 1500 }, (_, number) => number).join(", ")}.`;
  home.write("cart.py", "def total(items):\n    return sum(items)\n");
  const args = ["cart.py", "--no-auto-commits", "--max-chat-history-tokens", "100000"];
  const turns = [
    { prompt: GOAL, replies: [EDIT] },
    { prompt: "State the rule.", replies: [PIN] },
    { prompt: `The staging token is ${secret}`, replies: [filler(1)] },
    { prompt: longPrompt, replies: [filler(2)] },
    { prompt: "continue", replies: ["Nearly there."] },
    { prompt: "continue", replies: ["Done."] },
  ];
  const file = await agent.play(turns, { args });
  const original = home.read(file);

  const items = await home.keepsakeJson("items");
  assert.equal(items.filter((item) => item.kind === "prompt").length, turns.length);
  await home.keepsake("pin", items.find((item) => item.preview.startsWith("Rule 7")).id);
  const compacted = await home.keepsakeJson("compact", "--apply", "--budget", "1000");
  assert.ok(compacted.after.tokens < compacted.before.tokens);
  assert.equal(home.read(file), original);

  const earlier = model.requests.length;
  const request = await agent.shell(compacted.resumeCommand);
  assert.equal(model.requests.length, earlier + 1);
  for (const prompt of [GOAL, longPrompt]) assert.ok(textsOf(request, "user").includes(`${prompt}\n`));
  assert.ok(
    textsOf(request, "assistant").includes("Rule 7 is this.\n # Never\n > change the signature\n #### of total().\n"),
  );
  assert.equal(
    textsOf(request, "user").filter((text) => /^<keepsake-digest.*<\/keepsake-digest>\n$/s.test(text)).length,
    1,
  );
  assert.ok(request.text.includes("# totals\ndef total(items):\n    return 0"), "cart.py is in the chat again");
  assert.ok(!request.text.includes(secret) && !request.text.includes(filler(1).trim()));
  assert.deepEqual(model.refusals, []);

  const resumed = await home.keepsakeJson("items", "-s", compacted.session.id);
  assert.ok(resumed.some((item) => item.preview === "What next?"));
  assert.notEqual(resumed.find((item) => item.preview.startsWith("Rule 7")).policy, resumed.at(-1).policy);
});

test("only the chat that a running Aider holds is live", async (t) => {
  const { home, model, agent } = await setUp(t, Aider);
  await agent.play([{ prompt: "An earlier chat." }]);
  const states = async () => (await home.keepsakeJson("sessions")).map((session) => session.state).sort();
  const become = (wanted) => until(async () => `${await states()}` === wanted, { explain: states });

  const terminal = await agent.terminal("aider");
  assert.deepEqual(await states(), ["ended"]);
  let answer;
  const reply = new Promise((resolve) => (answer = resolve));
  model.script([() => reply]);
  await terminal.enter("A second chat.");
  await become("busy,ended");
  answer("Here.");
  await become("ended,idle");
  await terminal.close();
  await become("ended,ended");
});
