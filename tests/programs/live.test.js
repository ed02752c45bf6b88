// Compacting a running agent from outside.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ClaudeCode, Codex, fakeSecret, Opencode, until } from "./rig/index.js";
import { PINNED, startLive } from "./rig/live.js";
import { keepsakeBinary } from "./rig/programs.js";
import { holdTurn, TASK, work } from "./rig/work.js";

const AGENTS = [
  ["Claude Code", "plugin", ClaudeCode],
  ["The older Claude Code", "plugin", ClaudeCode, { older: true }],
  ["Codex", "daemon", Codex],
  ["opencode", "import", Opencode],
];

/** What the conversation says, without the notices that an agent renews when it starts. */
const conversation = (request) =>
  request.blocks
    .filter(
      (block) =>
        block.kind !== "tools" &&
        (block.role === "assistant" ||
          block.kind === "result" ||
          /keepsake-digest|Read part|Go on|billing/.test(block.text)),
    )
    .map((block) => block.text.trim());

for (const [name, route, Driver, options] of AGENTS) {
  test(`${name} is compacted in place three times, the last after its turn`, async (t) => {
    const { model, agent, live, keepsake, idle, phases } = await startLive(t, Driver, options);
    let next;
    for (const round of [1, 2, 3]) {
      const secret = fakeSecret("github", round);
      const before = await work(agent, live, round, `TOKEN=${secret}\n`);
      assert.ok(before.text.includes(secret));
      if (round < 3) {
        await idle();
        const began = performance.now();
        const done = await keepsake("compact", "--apply");
        t.diagnostic(`compact --apply took ${Math.round(performance.now() - began)} ms`);
        assert.deepEqual(
          [done.phase, done.route, done.session.id],
          ["done", route, live.session],
          done.warnings.join(),
        );
      } else {
        const release = await holdTurn(live);
        assert.equal((await keepsake("compact", "--apply")).phase, "queued");
        assert.equal((await keepsake("compact", "--cancel")).phase, "cancelled");
        assert.equal((await keepsake("compact", "--apply")).phase, "queued");
        assert.equal((await keepsake("status")).lastCompaction.phase, "queued");
        await release();
        await until(async () => !["queued", "running"].includes((await phases())[0]));
      }
      next = await live.say("Go on.");
      assert.ok(next.tokens < before.tokens, `${next.tokens} < ${before.tokens}`);
      assert.ok(next.text.includes(TASK) && next.text.includes(PINNED));
      assert.ok(!next.text.includes(secret));
      assert.equal(next.text.split("<keepsake-digest").length, 2);
    }
    assert.deepEqual(await phases(), ["done", "cancelled", "done", "done"]);
    assert.equal((await keepsake("sessions")).length, 1);
    await live.close();
    const sent = conversation(next);
    assert.deepEqual(conversation(await agent.resume(live.session)).slice(0, sent.length), sent);
    assert.deepEqual([model.sent("summarizer").length, model.refusals], [0, []]);
  });
}

/** Starts a language server, and gives the function that has it run Compact now. */
async function openEditor(home, session) {
  const server = home.start(keepsakeBinary(), ["lsp"]);
  const send = (message) => {
    const text = JSON.stringify({ jsonrpc: "2.0", ...message });
    server.process.stdin.write(`Content-Length: ${Buffer.byteLength(text)}\r\n\r\n${text}`);
  };
  const request = (id, method, params) => {
    send({ id, method, params });
    return until(() => server.stdout.includes(`"id":"${id}"`));
  };
  const initializationOptions = { client: "neovim" };
  await request("start", "initialize", { capabilities: {}, rootUri: `file://${home.project}`, initializationOptions });
  send({ method: "initialized", params: {} });
  await until(() => server.stdout.includes("keepsake/occupancy"));
  return () =>
    request("compact", "workspace/executeCommand", { command: "keepsake.compact", arguments: [{ session }] });
}

for (const Driver of [ClaudeCode, Codex]) {
  test(`${Driver.name} is compacted once when two editors and a third ask at once`, async (t) => {
    const { home, model, agent, live, idle, phases } = await startLive(t, Driver);
    await work(agent, live, 1);
    await idle();
    const ask = () => home.keepsake("compact", "--apply", "-s", live.session, { check: false });
    const editors = [await openEditor(home, live.session), await openEditor(home, live.session)];
    await Promise.all([
      ...editors.map((compactNow) => compactNow()),
      Driver === ClaudeCode ? live.say("/compact") : ask(),
    ]);
    await until(async () => (await phases()).every((phase) => !["queued", "running"].includes(phase)));
    assert.deepEqual(
      (await phases()).filter((phase) => phase !== "cancelled"),
      ["done"],
    );
    await idle();
    await live.say("Go on.");
    await until(() => model.sent().at(-1).text.includes("<keepsake-digest"));
    assert.deepEqual([model.sent("summarizer").length, model.refusals], [0, []]);
  });
}

test("Codex's daemon dying half-way leaves the fallback to resume", async (t) => {
  const { home, model, agent, live, idle } = await startLive(t, Codex);
  await work(agent, live, 1);
  await idle();
  const seen = live.events().length;
  const compacting = home.keepsakeJson("compact", "--apply", "-s", live.session);
  // The first that the daemon tells of is the revert, which leaves the thread empty.
  while (live.events().length === seen) await sleep(1);
  await live.child.stop();
  const outcome = await compacting;
  assert.deepEqual([outcome.phase, outcome.route], ["awaitingResume", "new-session"]);
  assert.match(outcome.warnings.join(), /could not be changed/);
  const next = await agent.resume(outcome.session.id);
  assert.ok(next.text.includes(TASK) && next.text.includes(PINNED));
  assert.deepEqual(model.refusals, []);
});
