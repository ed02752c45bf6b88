// `setup`, `wrap` and the MCP server, with the real agents and Neovim.
import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync, rmSync } from "node:fs";
import { test } from "node:test";
import { Aider, ClaudeCode, Codex, Opencode, program, setUp, Terminal, until } from "./rig/index.js";
import { mountReadOnly } from "./rig/mounts.js";

const LAUNCHER = "~/.local/share/keepsake/bin/keepsake";
const PINNED = "The port is 8443, and it must never change.";
const NEEDLE = "needle in the first file";

/** A call of one of our tools, as each agent names it. */
const TOOL = {
  "claude-code": (name, input) => ({ name: `mcp__plugin_keepsake_keepsake__${name}`, input }),
  codex: (name, input) => ({
    name: "exec",
    input: `text(await tools.mcp__keepsake__${name}(${JSON.stringify(input)}))`,
  }),
  opencode: (name, input) => ({ name: `keepsake_${name}`, input }),
};

const lastResult = (model) =>
  model
    .sent()
    .at(-1)
    .blocks.findLast(({ kind }) => kind === "result").text;
const isDone = ({ phase }) => phase === "done";
const stubbedId = (request) => request.text.match(/tokens removed; run `keepsake recall (\w+)`/)[1];

/** A compacted session in which the output that holds the needle is a stub. */
async function withStub({ home, agent }) {
  home.write("first.txt", `${"filler line\n".repeat(900)}${NEEDLE}\n`);
  const replies = [
    { calls: [agent.run("cat first.txt")] },
    { calls: [agent.run("true")] },
    { calls: [agent.run("ls")] },
  ];
  const source = await agent.play([{ prompt: "Read the first file.", replies: [...replies, "Done."] }]);
  const done = await home.keepsakeJson("compact", "-s", source, "--apply", "--new-session", "--budget", "1500");
  // A start with a plugin can stall for a minute. A lock left by an offline install of its SDK is the suspected cause.
  rmSync(home.resolve("~/.local/state/opencode/locks"), { recursive: true, force: true });
  return done.session.id;
}

/** Has the agent compact by itself. */
async function compactNatively(live) {
  if (live.http) return live.http("POST", `/session/${live.session}/summarize`, { providerID: "mock", modelID: "m1" });
  const finished = () => live.events().filter(({ method }) => method === "turn/completed").length;
  const before = finished();
  await live.rpc("thread/compact/start", { threadId: live.session });
  await live.child.until(() => finished() > before);
}

function replaceLauncher(home, script) {
  rmSync(home.resolve(LAUNCHER), { force: true });
  if (script) chmodSync(home.write(LAUNCHER, `#!/bin/sh\n${script}\n`), 0o755);
}

/** From now on, the agent's name on the PATH starts it through `keepsake wrap`. */
function alwaysWrap(home, name) {
  const script = home.write("~/wrapped", `#!/bin/sh\nexec keepsake wrap -- '${program(name)}' "$@"\n`);
  chmodSync(script, 0o755);
  home.link(name, script);
}

for (const [Driver, binary] of [
  [ClaudeCode, "claude"],
  [Codex, "codex"],
  [Opencode, "opencode"],
]) {
  test(`${Driver.name}'s model recalls a stub after setup, and has no such tool after its removal`, async (t) => {
    const rig = await setUp(t, Driver);
    const { home, model, agent } = rig;
    const session = await withStub(rig);
    await home.keepsake("setup", agent.id, "--yes");
    const call = (name, input) => ({ calls: [TOOL[agent.id](name, input)] });
    const replies = [(request) => call("recall", { id: stubbedId(request) }), "Got it."];
    const live = await agent.live({ session });
    const first = await live.say("What was in it?", replies);
    assert.ok(!first.text.includes(NEEDLE));
    assert.match(lastResult(model), new RegExp(NEEDLE));

    // The older session is told apart from the newest one of the folder.
    const other = await agent.play([{ prompt: "Hello.", replies: [call("recall", { id: stubbedId(first) }), "No."] }]);
    assert.match(lastResult(model), /There is no item/);
    await live.say("How full?", [call("status", {}), "Fine."]);
    assert.ok(lastResult(model).includes(session) && !lastResult(model).includes(other));
    await live.close();

    await home.keepsake("setup", agent.id, "--remove", "--yes");
    await agent.play([{ prompt: "Hello.", replies: [call("status", {}), "Gone."] }]);
    assert.doesNotMatch(lastResult(model), /occupancy/);
    assert.deepEqual(model.refusals, []);
  });

  test(`wrap gives ${Driver.name} the tools, with nothing installed`, async (t) => {
    const { home, model, agent } = await setUp(t, Driver);
    alwaysWrap(home, binary);
    const replies = [{ calls: [TOOL[agent.id]("status", {})] }, "Fine."];
    const session = await agent.play([{ prompt: "How full?", replies }]);
    assert.ok(lastResult(model).includes(session), lastResult(model));
    if (Driver === Codex) {
      await agent.play([{ prompt: "keepsake: note Use tabs." }], { session });
      assert.match((await home.keepsake("note", "-s", session)).stdout, /Use tabs/);
    }
    assert.match((await home.keepsake("setup", agent.id, "--remove")).stdout, /is not set up/);
  });
}

test("a running Claude Code takes up the setup at /reload-plugins, and keepsake answers its /compact", async (t) => {
  const { home, model, agent } = await setUp(t, ClaudeCode);
  home.write("first.txt", `${"filler line\n".repeat(2000)}${NEEDLE}\n`);
  const terminal = await agent.terminal("claude");
  const calls = ["cat first.txt", "true", "ls"].map((command) => ({ calls: [agent.run(command)] }));
  model.script([...calls, "All read."]);
  await terminal.enter("Read the first file.");
  await terminal.shows("All read.");
  await home.keepsake("setup", agent.id, "--yes");
  await terminal.enter("/reload-plugins");
  await terminal.shows(/Reloaded/);
  await terminal.enter("/compact");
  const compaction = await terminal.until(async () => (await home.keepsakeJson("history")).find(isDone));
  assert.equal(compaction.by, "keepsake");
  assert.deepEqual(model.sent("summarizer"), []);
});

test("Claude Code's tools follow it into the session that /clear starts", async (t) => {
  const { home, model, agent } = await setUp(t, ClaudeCode, { older: true });
  await home.keepsake("setup", agent.id, "--yes");
  const live = await agent.live();
  await live.say("Hello.");
  await live.say("/clear");
  await live.say("How full?", [{ calls: [TOOL[agent.id]("status", {})] }, "Fine."]);
  const current = live.events().at(-1).session_id;
  assert.notEqual(current, live.session);
  assert.ok(lastResult(model).includes(current), lastResult(model));
});

test("`keepsake recall` works in Codex's read-only sandbox, with the store closed and open", async (t) => {
  const rig = await setUp(t, Codex);
  const { home, model, agent } = rig;
  const session = await withStub(rig);
  const recall = async () => {
    const replies = [
      (request) => ({ calls: [agent.run(`touch ~/probe; keepsake recall ${stubbedId(request)}`)] }),
      "OK.",
    ];
    await agent.resume(session, "What was in it?", { replies, args: ["--sandbox", "read-only"] });
    assert.match(lastResult(model), /Read-only file system/);
    assert.match(lastResult(model), new RegExp(NEEDLE));
  };
  await recall();
  await home.keepsake("setup", "codex", "--yes");
  const holder = await agent.live();
  await holder.say("How full?", [{ calls: [TOOL.codex("status", {})] }, "Fine."]);
  assert.ok(existsSync(home.resolve("~/.local/share/keepsake/store.db-wal")));
  await recall();
});

for (const Driver of [Codex, Opencode]) {
  test(`${Driver.name} has the pins after its own compaction`, async (t) => {
    const { home, model, agent } = await setUp(t, Driver);
    await home.keepsake("setup", agent.id, "--yes");
    const live = await agent.live();
    await live.say("Which port?", [PINNED]);
    await home.keepsake("pin", "last", "-s", live.session);
    await live.say("Go on.", ["An answer that nobody pinned."]);
    model.script(() => "We talked.", "summarizer");
    for (const round of [1, 2]) {
      await compactNatively(live);
      const request = await live.say(`Round ${round}.`);
      assert.equal(request.text.split(PINNED).length - 1, 1);
      assert.ok(request.text.includes("We talked.") && !request.text.includes("nobody pinned"));
    }
    assert.deepEqual(model.refusals, []);
  });

  test(`${Driver.name} goes on, with its pins, when the store cannot be written`, async (t) => {
    const { home, model, agent } = await setUp(t, Driver);
    await home.keepsake("setup", agent.id, "--yes");
    const session = await agent.play([{ prompt: "Which port?", replies: [PINNED] }]);
    await home.keepsake("pin", "last", "-s", session);
    await mountReadOnly(home, "~/.local/share/keepsake");
    assert.equal((await home.keepsake("pin", "0", "-s", session, { check: false })).code, 1);
    model.script(() => "We talked.", "summarizer");
    const live = await agent.live({ session });
    await live.say("How full?", [{ calls: [TOOL[agent.id]("status", {})] }, "Fine."]);
    assert.match(lastResult(model), /occupancy/);
    await compactNatively(live);
    const request = await live.say("Go on.");
    assert.ok(request.text.includes("We talked.") && request.text.includes(PINNED));
    assert.deepEqual(model.refusals, []);
  });

  for (const [fault, script] of Object.entries({ missing: "", crashing: "exit 2", hanging: "exec sleep 600" })) {
    test(`${Driver.name} goes on with keepsake ${fault}`, async (t) => {
      const { home, model, agent } = await setUp(t, Driver);
      await home.keepsake("setup", agent.id, "--yes");
      replaceLauncher(home, script);
      model.script(() => "We talked.", "summarizer");
      const live = await agent.live();
      assert.ok(await live.say("Hello."));
      // Each of Codex's hooks waits out the same timeout, so one turn shows that.
      if (Driver === Codex && fault === "hanging") return;
      await compactNatively(live);
      assert.match((await live.say("Go on.")).text, /We talked/);
    });
  }
}

test("Codex trusts our hooks, and shows a verb's answer with no model call", async (t) => {
  const { home, model, agent } = await setUp(t, Codex);
  await home.keepsake("setup", "codex", "--yes");
  const terminal = await agent.terminal("codex --no-daemon");
  model.script([PINNED]);
  await terminal.enter("Which port?");
  await terminal.shows(PINNED);
  await until(async () => (await home.keepsakeJson("status")).state === "idle");
  await terminal.enter("keepsake: status");
  await terminal.shows(/left before the agent compacts/);
  assert.equal(model.sent().length, 1);
});

test("wrap keeps Aider's pins current, and empties the file afterwards", async (t) => {
  const { home, model, agent } = await setUp(t, Aider);
  const terminal = await agent.terminal("keepsake wrap -- aider");
  const say = async (prompt) => {
    model.script([`Heard: ${prompt}`]);
    await terminal.enter(prompt);
    await terminal.shows(new RegExp(`Heard: ${prompt}[^]*^> *$`, "m"));
    return model.sent().at(-1);
  };
  const folder = "~/.local/share/keepsake/wrap/aider";
  const pins = () => home.read(`${folder}/${readdirSync(home.resolve(folder)).find((name) => name.endsWith(".md"))}`);
  await say("One");
  await home.keepsake("note", PINNED);
  await until(() => pins().includes(PINNED));
  assert.ok((await say("Two")).text.includes(PINNED));
  await terminal.close();
  await until(() => !pins().includes(PINNED));
});

test("Neovim loads the plugin that setup installs, and offers to set up a running agent", async (t) => {
  const { home, agent } = await setUp(t, ClaudeCode);
  await home.keepsake("setup", "neovim", "--yes");
  await (await agent.live()).say("Hello.");
  rmSync(`${home.bin}/keepsake`);
  const terminal = await Terminal.open(home, program("nvim"));
  await terminal.shows(/Connect keepsake to Claude Code/);
  await terminal.press(":Keepsake answer 1", "Enter");
  await terminal.shows(/takes over \/compact/);
  await terminal.shows(/Make the changes/);
  assert.doesNotMatch(home.read("~/.claude/settings.json"), /keepsake/);
  await terminal.press(":Keepsake answer 1", "Enter");
  await terminal.until(() => /keepsake@keepsake/.test(home.read("~/.claude/settings.json")));
});
