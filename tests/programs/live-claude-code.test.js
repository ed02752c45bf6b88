// Claude Code with our plugin: its own triggers, the verbs, and giving way.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { test } from "node:test";
import { ClaudeCode, fakeSecret, setUp, until } from "./rig/index.js";
import { withPlugin } from "./rig/plugin.js";
import { bulk, TASK, work } from "./rig/work.js";

/** Claude Code compacts at 33,000 tokens below this. */
const WINDOW = 100_000;
const PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

async function start(t, { prepare, ...options } = {}) {
  const { home, model, agent } = await setUp(t, ClaudeCode, options);
  home.env.CLAUDE_CODE_AUTO_COMPACT_WINDOW = String(WINDOW);
  const live = await agent.live({ args: withPlugin(home, prepare?.(home, model)) });
  const keepsake = (...args) => home.keepsakeJson(...args, "-s", live.session);
  const shown = () => JSON.stringify(live.events().findLast((event) => event.type === "result"));
  return { home, model, agent, live, keepsake, shown };
}

/** Replies that each read about 7,000 tokens for each letter. */
function reads(agent, count, letters = ["a", "b", "c"]) {
  return Array.from({ length: count }, (_, step) => ({
    calls: letters.map((letter) => {
      agent.home.write(`${step}${letter}.txt`, bulk(step + letter, 520));
      return agent.run(`cat ${step}${letter}.txt`);
    }),
  }));
}

test("a run that reads ten times its window needs no summarizer", async (t) => {
  const { model, agent, live, keepsake } = await start(t, {
    prepare: (home, model) => {
      model.window = WINDOW;
      home.env.CLAUDE_CODE_ENABLE_TASKS = home.env.CLAUDE_CODE_ENABLE_TODO_TOOLS = "1";
    },
  });
  const todo = "Reconcile the March ledger";
  const create = { calls: [{ name: "TaskCreate", input: { subject: todo, description: "All of it" } }] };
  await live.say(TASK, [
    create,
    ...reads(agent, 150, ["a"]),
    { calls: [{ name: "TaskList", input: {} }] },
    "All read.",
  ]);
  const requests = model.sent();
  const results = requests.flatMap((request) => request.blocks.filter((block) => block.kind === "result"));
  const sizes = new Map(results.toReversed().map((block) => [block.callId, block.text.length / 4]));
  assert.ok([...sizes.values()].reduce((sum, size) => sum + size) > 10 * WINDOW);
  assert.deepEqual([requests.length, model.sent("summarizer").length, model.refusals], [153, 0, []]);
  assert.ok(requests.every((request) => request.text.includes(TASK)));
  assert.ok(requests.slice(1).every((request) => request.text.includes(todo)));
  assert.match(results.at(-1).text, new RegExp(`pending.*${todo}`));
  const history = await keepsake("history");
  t.diagnostic(`${history.length} compactions`);
  assert.ok(history.every(({ by, phase, trigger }) => [by, phase, trigger].join() === "keepsake,done,auto"));
});

test("an overflow is recovered by our planner", async (t) => {
  const { model, agent, live } = await start(t, {
    prepare: (home, model) => {
      model.window = 70_000;
      delete home.env.CLAUDE_CODE_AUTO_COMPACT_WINDOW;
    },
  });
  await live.say(TASK, [...reads(agent, 3), "All read."]);
  assert.match(model.refusals[0], /too long/);
  assert.ok(!model.sent().at(-1).refusal && model.sent().at(-1).text.includes("<keepsake-digest"));
  assert.equal(model.sent("summarizer").length, 0);
});

for (const older of [false, true]) {
  test(`/compact keeps a picture, and loses an attached file's secret${older ? " (older)" : ""}`, async (t) => {
    const { home, model, agent, live, keepsake } = await start(t, { older });
    const secret = fakeSecret("github", 1);
    home.write("keys.txt", `TOKEN=${secret}\n`);
    const picture = { type: "image", source: { type: "base64", media_type: "image/png", data: PICTURE } };
    await live.say([picture, { type: "text", text: TASK }]);
    assert.ok((await live.say("Look at @keys.txt")).text.includes(secret));
    await work(agent, live, 1);
    await keepsake("pin", "0");
    await live.say("/compact mind the refunds");
    const next = await live.say("Go on.");
    await live.close();
    for (const request of [next, await agent.resume(live.session)]) {
      assert.ok(request.text.includes("<keepsake-digest") && request.text.includes("mind the refunds"));
      assert.equal(request.blocks.filter((block) => block.kind === "image").length, 1);
      assert.ok(!request.text.includes(secret) && !request.text.includes("part 1 line 150"));
    }
    assert.deepEqual([model.sent("summarizer").length, model.refusals], [0, []]);
  });
}

test("the verbs call no model, and pins outlive the agent's own compaction", async (t) => {
  const { home, model, agent, live, keepsake, shown } = await start(t);
  await live.say(TASK, ["Round half to even."]);
  await until(async () => (await keepsake("items").catch(() => [])).some((item) => item.kind === "answer"));
  for (const [line, expected] of [
    ["/keepsake pin", /pinned.*Round half to even/],
    ["/keepsake note --force is never used", /Pinned note: --force is never used/],
    ["/keepsake status", /By kind/],
    ["/keepsake nonsense", /Usage/],
  ]) {
    assert.equal(await live.say(line), undefined);
    assert.match(shown(), expected);
  }
  assert.ok(!(await work(agent, live, 1)).text.includes("By kind"));
  const compacting = async () => {
    const { lastCompaction } = await keepsake("status");
    return `<summary>Seen as ${lastCompaction?.by} ${lastCompaction?.phase}.</summary>`;
  };
  model.script(compacting, "summarizer");
  await live.say("/compact --native");
  const next = await live.say("Go on.");
  for (const words of ["Seen as agent running.", "Round half to even.", "--force is never used"]) {
    assert.ok(next.text.includes(words), words);
  }
  const status = await keepsake("status");
  assert.equal(status.occupancy.windowSource, "agent");
  const input = JSON.stringify({ session_id: live.session, transcript_path: status.path });
  assert.match((await home.keepsake("statusline", { input })).stdout, /%.* of 67k tokens/);
});

test("a sub-agent is compacted twice by us, and then by the agent", async (t) => {
  const { model, agent, live, keepsake } = await start(t);
  model.script([...reads(agent, 9), "The parts agree."], "subagent");
  const input = {
    description: "Read",
    prompt: "Compare the parts.",
    subagent_type: "general-purpose",
    run_in_background: false,
  };
  await live.say(TASK, [{ calls: [{ name: "Agent", input }] }, "Done."]);
  await until(() => model.sent().at(-1).text.includes("The parts agree."));
  const digests = new Set(
    model.sent("subagent").flatMap((request) => request.text.match(/keepsake-digest id="\w+/g) ?? []),
  );
  assert.equal(digests.size, 2);
  assert.ok(model.sent("summarizer").length > 0);
  assert.ok(model.sent().every((request) => !request.text.includes("keepsake-digest")));
  assert.deepEqual([await keepsake("history"), model.refusals], [[], []]);
});

function script(home, text) {
  const path = home.write("~/broken", `#!/bin/sh\n${text}\n`);
  chmodSync(path, 0o755);
  return path;
}

for (const [fault, prepare] of Object.entries({
  "the binary is missing": (home) => home.resolve("~/nowhere"),
  "the binary crashes": (home) => script(home, "kill -SEGV $$"),
  "the binary hangs": (home) => script(home, "exec sleep 600"),
  "the store cannot be written": (home) => void (home.env.KEEPSAKE_HOME = `${home.write("~/file", "")}/keepsake`),
})) {
  test(`the run goes on when ${fault}`, async (t) => {
    const { model, agent, live, shown } = await start(t, { prepare });
    await live.say(TASK, [...reads(agent, 3), "All read."]);
    assert.match(shown(), /All read/);
    assert.deepEqual([model.sent("summarizer").length, model.refusals], [1, []]);
  });
}

test("where modules are off, a new session is written and the warning says why", async (t) => {
  const { agent, live, keepsake } = await start(t, { settings: { disableAllHooks: true } });
  await work(agent, live, 1);
  await until(async () => (await keepsake("items")).some((item) => item.preview === "Part 1 is read."));
  const outcome = await keepsake("compact", "--apply");
  assert.equal(outcome.route, "new-session");
  assert.match(outcome.warnings.join(), /plugin does not run.*disableAllHooks/);
});

test("the terminal interface is compacted with no keystroke", async (t) => {
  const { home, model, agent } = await setUp(t, ClaudeCode);
  await home.keepsake("setup", "claude-code", "--yes");
  const terminal = await agent.terminal("claude");
  const say = async (prompt, replies) => {
    model.script(replies);
    await terminal.enter(prompt);
    await terminal.shows(replies.at(-1));
  };
  await work(agent, { say }, 1);
  await until(async () => (await home.keepsakeJson("status")).state === "idle");
  assert.equal((await home.keepsakeJson("compact", "--apply", "--budget", "1000")).route, "plugin");
  await terminal.enter("/keepsake history");
  await terminal.shows(/keepsake +manual +done/);
  await say("Go on.", ["Going on."]);
  assert.ok(!model.sent().at(-1).text.includes("part 1 line 150"));
});
