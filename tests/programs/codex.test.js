import assert from "node:assert/strict";
import { test } from "node:test";
import { Codex, fakeSecret, setUp } from "./rig/index.js";

const TASK = "Add a discount field to the cart. Never change the public API.";
const PINNED = "Prices are whole cents, because floats lose money.";
const NEWEST = "The cart test passes now.";

/** A source file that is large enough to be worth removing, with a last line that no digest would quote. */
const source = (name) =>
  `${Array.from({ length: 400 }, (_, line) => `${name}_rate_${line} = ${line * 7}`).join("\n")}\n# the end of ${name}\n`;

/** Plays a session that reads a secret and several large files, and pins an answer from its middle. */
async function playAndPin({ home, agent }, launch) {
  const secret = fakeSecret("github", 1);
  const files = ["cart", "order", "stock", "tax"];
  home.write("AGENTS.md", "Indent with tabs.\n");
  home.write(".env", `TOKEN=${secret}\n`);
  home.write("total.py", "total = 1\n");
  files.forEach((name) => home.write(`${name}.py`, source(name)));
  const reads = files.map((name) => ({ thinking: `On to ${name}.`, calls: [agent.read(`${name}.py`)] }));
  const edit = agent.edit("total.py", "total = 1", "total = 2");
  const session = await agent.play(
    [
      { prompt: TASK, replies: [{ text: PINNED, calls: [agent.read(".env")] }, ...reads, "I have read them."] },
      { prompt: "Make the change.", replies: [{ calls: [edit] }, { calls: [agent.run("echo 3 passed")] }, NEWEST] },
    ],
    launch,
  );
  const items = await home.keepsakeJson("items", "-s", session);
  await home.keepsake("pin", items.find((item) => item.preview.startsWith("Prices")).id, "-s", session);
  return { session, secret };
}

const compact = (home, session) => home.keepsakeJson("compact", "-s", session, "--apply", "--new-session");

/** What Codex puts before the conversation. */
function preamble(request, firstText) {
  const end = request.blocks.findIndex((block) => block.text.includes(firstText));
  assert.ok(end > 0, `${firstText} follows a preamble`);
  return request.blocks.slice(0, end).map(({ role, text }) => ({ role, text }));
}

test("Codex resumes a compacted session through the printed command", async (t) => {
  const { home, model, agent } = await setUp(t, Codex);
  const { session, secret } = await playAndPin({ home, agent });
  const before = model.sent().at(-1);
  assert.ok(before.text.includes(secret) && before.text.includes("the end of cart"));
  const { occupancy } = await home.keepsakeJson("status", "-s", session);
  assert.equal(occupancy.tokens, before.usage.input + before.usage.output);

  const done = await compact(home, session);
  const request = await agent.shell(done.resumeCommand);

  for (const kept of [TASK, PINNED, "Make the change.", "3 passed", NEWEST]) {
    assert.ok(request.text.includes(kept), kept);
  }
  assert.ok(!request.text.includes(secret) && !home.read(done.session.path).includes(secret));
  assert.ok(!request.text.includes("the end of cart") && request.tokens < before.tokens);
  assert.ok(request.blocks.every((block) => block.kind !== "thinking"));
  assert.deepEqual(preamble(request, "<keepsake-digest"), preamble(before, TASK));
  assert.equal(request.blocks.filter((block) => block.text.includes("Indent with tabs.")).length, 1);
  assert.deepEqual(model.refusals, []);
});

test("a successor keeps its sandbox, and its pin through a second compaction", async (t) => {
  const { home, model, agent } = await setUp(t, Codex);
  const { session } = await playAndPin({ home, agent });
  await agent.resume(session, "Only look from now on.", { args: ["--sandbox", "read-only"] });
  const first = await compact(home, session);

  const live = await agent.live({ session: first.session.id });
  const { sandbox } = await live.rpc("thread/resume", { threadId: live.session });
  assert.equal(sandbox.type, "readOnly");
  await live.say("Explain the tax rules.", [source("rules").repeat(4)]);
  await live.say("Shorter, please.");
  await live.say("Thank you.");
  assert.equal((await home.keepsakeJson("status", "-s", live.session)).state, "idle");
  await live.close();

  const request = await agent.resume((await compact(home, first.session.id)).session.id);
  assert.ok(request.text.includes(TASK) && request.text.includes(PINNED));
  assert.equal(request.blocks.filter((block) => block.text.startsWith("<keepsake-digest")).length, 1);
  assert.deepEqual(model.refusals, []);
});
