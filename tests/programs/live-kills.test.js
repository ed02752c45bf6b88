// SIGKILL at each step of a live hand-over. One whole run shows what the steps are.
import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync, rmSync } from "node:fs";
import { suite, test } from "node:test";
import { breakNextImport } from "./rig/broken-import.js";
import { ClaudeCode, Codex, keepsakeBinary, Opencode, until } from "./rig/index.js";
import { PINNED, startLive } from "./rig/live.js";
import { ended, leftovers, runTraced, stepsTaken, traced, wasKilled } from "./rig/steps.js";
import { holdTurn, TASK, work } from "./rig/work.js";

const DATA = "~/.local/share/keepsake";
/** The first process that a hand-over starts is the one that would finish it. */
const NO_FINISHER = ["--inject=clone3:error=EAGAIN:when=1"];

const count = (request, words) => request.text.split(words).length - 1;
const isOpen = (compaction) => ["queued", "running"].includes(compaction.phase);

/** A running agent that has been compacted once, and the means to judge further rounds. */
async function start(t, Driver) {
  const rig = await startLive(t, Driver);
  const { home, model, agent, live, keepsake, idle } = rig;
  const apply = ["compact", "--apply", "-s", live.session];
  const listeners = home.resolve(`${DATA}/listeners`);
  const isRinging = () => existsSync(listeners) && readdirSync(listeners).some((name) => name.endsWith(".bell"));
  let [part, isCompact] = [0, true];

  function assertWhole(request) {
    assert.ok(request.text.includes(TASK) && request.text.includes(PINNED));
    assert.equal(count(request, `Part ${part} is read.`), 1);
    assert.equal(count(request, "<keepsake-digest"), 1);
    assert.deepEqual([model.sent("summarizer").length, model.refusals], [0, []]);
  }

  /** Runs `act` on a session that has something to lose, and gives the record of the compaction, if it got one. */
  async function attempt(act) {
    if (isCompact) await work(agent, live, ++part);
    await idle();
    const known = (await keepsake("history")).map(({ id }) => id);
    const newest = async () => (await keepsake("history")).find(({ id }) => !known.includes(id)) ?? {};
    await act();
    const first = await until(async () => [await newest()].find((compaction) => !isOpen(compaction)));
    await ended(home, `finish --session=${live.session}`, `import ${home.path}`);
    await until(() => !isRinging());
    await idle();
    const last = await until(async () => [await newest()].find((compaction) => !isOpen(compaction)));
    if (first.phase) assert.equal(first.phase, last.phase, "an end that was told is final");
    return last;
  }

  /** Also checks that the next request holds the old history or the new one, as the record says. */
  async function round(act, label) {
    const { phase, session } = await attempt(act);
    await live.say("Go on.");
    await until(() => model.sent().at(-1).text.includes("Go on."));
    const next = model.sent().at(-1);
    isCompact = count(next, `part ${part} line 150:`) === 0;
    const outcome = `${isCompact ? "new" : "old"} history, ${phase ?? "no record"}`;
    if (label) t.diagnostic(`${label}: ${outcome}`);
    assertWhole(next);
    assert.equal(isCompact, phase === "done", `${label}: ${outcome}`);
    if (phase === "awaitingResume") assertWhole(await agent.resume(session.id));
    return phase;
  }

  const killAt = (step, more) => () => runTraced(home, apply, step, more);
  // This has nothing to compact, and does the chores of a day's first run.
  await home.keepsake(...apply);
  await round(killAt());
  return { ...rig, apply, attempt, round, killAt, assertWhole };
}

/** Before its first write a hand-over only looks, and once it prints it is over. */
function handOverSteps(home) {
  const steps = stepsTaken(home);
  const printing = steps.findIndex(({ line }) => line.startsWith("write(1<"));
  return steps.slice(
    steps.findIndex(({ call }) => call !== "sendto"),
    printing + 1,
  );
}

const nameOf = ({ call, nth, line }) => `${call} ${nth} ${line.match(/[\w.-]+(?=>)/)?.[0] ?? ""}`;

// Most of the time goes on waiting for an agent, or for a plugin's time to run out.
suite("a hand-over that is killed", { concurrency: true }, () => {
  for (const Driver of [ClaudeCode, Codex, Opencode]) {
    test(`leaves ${Driver.name} the old history or the new one, at each step`, async (t) => {
      const { home, keepsake, round, killAt } = await start(t, Driver);
      const [ends, fallbacks] = [new Set(), []];
      for (const step of handOverSteps(home)) {
        const phase = await round(killAt(step), nameOf(step));
        // A run can take fewer steps than the first, since some are polls.
        if (wasKilled(home)) ends.add(phase === "done");
        if (phase === "awaitingResume") fallbacks.push(step);
      }
      assert.equal(ends.size, 2);
      assert.equal(await round(killAt()), "done");
      assert.equal((await keepsake("sessions")).length, 1 + fallbacks.length);
      assert.deepEqual(leftovers(home), []);
    });
  }

  test("in the middle of opencode's import is taken back, or else completed by the finisher", async (t) => {
    const { home, apply, round } = await start(t, Opencode);
    for (const withKeepsake of [false, true]) {
      breakNextImport(home, { withKeepsake });
      const phase = await round(async () => {
        assert.equal((await home.keepsake(...apply, { check: false })).code, withKeepsake ? "SIGKILL" : 1);
      });
      assert.equal(phase, withKeepsake ? "done" : "failed");
    }
  });

  test("inside Claude Code's plugin leaves the old history, at each step", async (t) => {
    const { home, apply, round } = await start(t, ClaudeCode);
    const compactWith = (step) => () => {
      const launcher = `${DATA}/bin/keepsake`;
      const script = `#!/bin/sh
        payload=$(cat)
        case $payload in
          *ModuleCompact*) printf %s "$payload" | ${traced(home, step).join(" ")} "$@" ;;
          *) printf %s "$payload" | ${keepsakeBinary()} "$@" ;;
        esac`;
      rmSync(home.resolve(launcher));
      chmodSync(home.write(launcher, script), 0o755);
      return home.keepsake(...apply, { check: false });
    };
    assert.equal(await round(compactWith()), "done");
    for (const step of handOverSteps(home)) {
      await round(compactWith(step), nameOf(step));
      assert.ok(wasKilled(home));
    }
    assert.equal(await round(compactWith()), "done");
  });

  test("while it queues is run after the turn or not at all, at each step", async (t) => {
    const { home, live, round, killAt } = await start(t, Codex);
    const queue = (step) => async () => {
      const release = await holdTurn(live);
      await killAt(step)();
      await release();
    };
    assert.equal(await round(queue()), "done");
    for (const step of handOverSteps(home)) await round(queue(step), nameOf(step));
  });

  test("with its finisher is completed by the next one, or else Codex's fallback is offered", async (t) => {
    const { home, agent, apply, keepsake, attempt, round, killAt, assertWhole } = await start(t, Codex);
    const steps = handOverSteps(home);
    const delivery = steps.slice(steps.findLastIndex(({ line }) => line.includes("GET /")));
    let emptying;
    for (const step of delivery.filter(({ call }) => call === "sendto").slice(4, 9)) {
      const phase = await round(async () => {
        await killAt(step, NO_FINISHER)();
        if (!JSON.stringify(await keepsake("items")).includes(PINNED)) emptying ??= step;
        await home.keepsake(...apply);
      }, nameOf(step));
      assert.equal(phase, "done");
    }
    assert.ok(emptying, "some step finds the thread empty");
    const { phase, session, resumeCommand } = await attempt(killAt(emptying, NO_FINISHER));
    assert.deepEqual([phase, resumeCommand], ["awaitingResume", `codex resume ${session.id}`]);
    assertWhole(await agent.resume(session.id));
  });
});
