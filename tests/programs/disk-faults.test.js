// Writing a new session when the process is killed, the disk is full or the store is read-only.
import assert from "node:assert/strict";
import { existsSync, lstatSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { suite, test } from "node:test";
import { breakNextImport } from "./rig/broken-import.js";
import { ClaudeCode, Codex, Home, Opencode, setUp } from "./rig/index.js";
import { mountDisk, mountReadOnly } from "./rig/mounts.js";
import { ended, leftovers, runTraced, stepsTaken, wasKilled } from "./rig/steps.js";
import { bulk, TASK, work } from "./rig/work.js";

const DATA = "~/.local/share/keepsake";
const NEEDLE = "part 1 line 150:";

/** Each makes a session whose first output is large, once `prepare` has had the folder that it will be in. */
const played = (Driver, folder) => async (t, prepare) => {
  const { home, agent } = await setUp(t, Driver);
  await prepare?.(home, folder);
  const turns = [{ prompt: TASK }];
  await work(agent, { say: (prompt, replies) => turns.push({ prompt, replies }) }, 1);
  const live = await agent.live();
  for (const { prompt, replies } of turns) await live.say(prompt, replies);
  await live.close();
  return { home, source: live.session };
};

const saved = (name, text) => async (t, prepare) => {
  const home = new Home(t);
  await prepare?.(home, "chats");
  return { home, source: home.write(`chats/${name}`, text) };
};

const TALK = [TASK, bulk(1), "Go on.", "One.", "And on.", "Two.", "Stop.", "Three."];
const SESSIONS = {
  "Claude Code": played(ClaudeCode, "~/.claude/projects"),
  Codex: played(Codex, "~/.codex/sessions"),
  opencode: played(Opencode, "~/.local/share/opencode"),
  Aider: saved(
    ".aider.chat.history.md",
    `# aider chat started at 2027-01-02 10:00:00\n\n${TALK.map((text, index) => (index % 2 ? text : `#### ${text}`)).join("\n\n")}\n`,
  ),
  JSON: saved(
    "chat.json",
    JSON.stringify(TALK.map((content, index) => ({ role: index % 2 ? "assistant" : "user", content }))),
  ),
};

async function start(t, agent, prepare) {
  const { home, source } = await SESSIONS[agent](t, prepare);
  const apply = ["compact", "--apply", "--new-session", "--budget", "500", "-s", source];
  const items = (session) => home.keepsakeJson("items", "-s", session);
  const large = (await items(source)).findLast(({ kind, tokens }) => /tool|answer/.test(kind) && tokens > 2000).id;
  const chats = home.resolve("chats");
  const sessions = async () =>
    existsSync(chats)
      ? readdirSync(chats).flatMap((name) => (/\.(md|json)$/.test(name) ? [join(chats, name)] : []))
      : (await home.keepsakeJson("sessions")).map(({ id }) => id);
  let known = await sessions();

  /** Checks that each session since the last call is whole and has its archive, and gives their number. */
  async function newSessions() {
    const found = (await sessions()).filter((session) => !known.includes(session));
    known = known.concat(found);
    for (const session of found) {
      const kept = await items(session);
      assert.match(kept.at(-1).preview, /Part 1 is read|Three/);
      assert.ok(kept.every(({ id, tokens }) => id !== large || tokens < 2000));
      assert.ok((await home.keepsake("recall", large, "-s", session)).stdout.includes(NEEDLE));
    }
    return found.length;
  }

  async function assertNextTryWorks() {
    await home.keepsake(...apply);
    assert.equal(await newSessions(), 1);
    assert.deepEqual(leftovers(home), []);
  }

  async function assertRefused({ code, stderr }, cause) {
    assert.equal(code, 1, stderr);
    assert.match(stderr, cause);
    assert.equal(await newSessions(), 0);
  }

  const dropStore = () =>
    ["", "-wal", "-shm"].forEach((ending) => rmSync(home.resolve(`${DATA}/store.db${ending}`), { force: true }));
  const tryApply = () => home.keepsake(...apply, { check: false });
  return { home, source, apply, large, newSessions, assertNextTryWorks, assertRefused, dropStore, tryApply };
}

suite("a new session", { concurrency: 2 }, () => {
  for (const agent of Object.keys(SESSIONS)) {
    test(`of ${agent} is whole and archived, or absent, after a kill at each step`, async (t) => {
      const { home, source, apply, newSessions, assertNextTryWorks, dropStore } = await start(t, agent);
      await runTraced(home, apply);
      assert.equal(await newSessions(), 1);
      let steps = stepsTaken(home);
      // Creating the store is the same for every agent.
      const archiving = steps.findIndex(({ line }) => line.includes(".keepsake-")) - 1;
      const storing = steps.slice(archiving).findIndex(({ line }, index) => index > 0 && line.includes("store.db"));
      if (agent !== "Claude Code") steps = steps.slice(archiving, archiving + storing + 1);
      const ends = new Set();
      for (const step of steps) {
        dropStore();
        await runTraced(home, apply, step);
        assert.ok(wasKilled(home), step.line);
        const phases = async () => (await home.keepsakeJson("history", "-s", source)).map(({ phase }) => phase).join();
        // A reader that comes before the agent's own import has ended must not fix a wrong verdict.
        await phases();
        await ended(home, `import ${home.path}`);
        const made = await newSessions();
        assert.match(await phases(), made ? /^awaitingResume$/ : /^(failed)?$/, step.line);
        ends.add(made);
        if (agent === "Claude Code" || step === steps.at(-1)) await assertNextTryWorks();
      }
      assert.deepEqual([...ends], [0, 1]);
      t.diagnostic(`${steps.length} steps`);
    });

    test(`of ${agent} is refused while the agent's disk is full`, async (t) => {
      let leaveFree;
      const rig = await start(t, agent, async (home, folder) => (leaveFree = await mountDisk(home, folder)));
      await leaveFree(0);
      await rig.assertRefused(await rig.tryApply(), /No space left|is full/);
      await leaveFree();
      await rig.assertNextTryWorks();
    });
  }

  test("of opencode whose import stops half-way is deleted, or else is not offered", async (t) => {
    const { home, source, assertRefused, tryApply } = await start(t, "opencode");
    breakNextImport(home, { withKeepsake: false });
    await assertRefused(await tryApply(), /`opencode import` failed/);
    breakNextImport(home, { withKeepsake: true });
    assert.equal((await tryApply()).code, "SIGKILL");
    assert.equal((await home.keepsakeJson("sessions")).length, 2);
    const [{ phase, resumeCommand }] = await home.keepsakeJson("history", "-s", source);
    assert.deepEqual([phase, resumeCommand], ["failed", undefined]);
  });

  test("is refused, or whole and archived, wherever the store's disk fills up", async (t) => {
    const { home, source, large, newSessions, assertNextTryWorks, assertRefused, dropStore, tryApply } = await start(
      t,
      "Claude Code",
    );
    const leaveFree = await mountDisk(home, DATA);
    home.write(`${DATA}/other`, "Something else fills the disk.");
    let [free, outcome] = [0, {}];
    for (; outcome.code !== 0; free += free < 48 ? 8 : 24) {
      dropStore();
      await leaveFree(free);
      outcome = await tryApply();
      if (outcome.code === 0) assert.equal(await newSessions(), 1);
      else await assertRefused(outcome, /Free some disk space/);
      await leaveFree();
      await assertNextTryWorks();
    }
    assert.ok(free > 100);
    await leaveFree(0);
    const [{ session }] = await home.keepsakeJson("history", "-s", source);
    assert.ok((await home.keepsake("recall", large, "-s", session.path)).stdout.includes(NEEDLE));
  });

  test("is refused while the store is read-only, which can still be read", async (t) => {
    const { home, source, assertNextTryWorks, assertRefused, tryApply } = await start(t, "Claude Code");
    for (const isNew of [true, false]) {
      const unmount = await mountReadOnly(home, DATA);
      await assertRefused(await tryApply(), /Read-only file system[^]*KEEPSAKE_HOME/);
      assert.equal((await home.keepsakeJson("history", "-s", source)).length, isNew ? 0 : 1);
      await unmount();
      await assertNextTryWorks();
    }
  });
});

test("all that we write is for the user alone", async (t) => {
  const { home, source, apply } = await start(t, "Claude Code");
  const all = () => readdirSync(home.root, { recursive: true });
  const before = new Set(all());
  const commands = [
    ...["claude-code", "codex", "opencode", "neovim"].map((target) => ["setup", target, "--yes"]),
    ["open", "-s", source],
    ["pack", "save", "totals", "-s", source],
    ["pack", "export", "totals", "totals.md"],
    ...["codex", "aider"].map((agent) => ["new", "--agent", agent, "--from", "totals"]),
    apply,
  ];
  for (const command of commands) await home.keepsake(...command);
  const written = all().filter((path) => !before.has(path));
  const isOpen = (file) => !file.isSymbolicLink() && (file.mode & 0o777) !== (file.isDirectory() ? 0o700 : 0o600);
  assert.ok(written.length > 30);
  assert.deepEqual(
    written.filter((path) => isOpen(lstatSync(join(home.root, path)))),
    [],
  );
});
