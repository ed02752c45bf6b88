import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { ClaudeCode, Codex, setUp } from "./rig/index.js";

const STEPS = ["one", "two", "three", "four"];

/** Does several kinds of damage at once. It finds its lines by the words of the script. */
function damage(path) {
  const lines = readFileSync(path, "utf8").split(/(?<=\n)/);
  const isMessage = (line) => /"type":"(user|assistant|response_item)"/.test(line);
  const change = (words, how) => {
    const place = lines.findIndex((line) => isMessage(line) && line.includes(words));
    assert.ok(place >= 0, words);
    lines[place] = how(lines[place]);
  };
  change("echo result-one", (line) => `${line.slice(0, 60)}${"\0".repeat(300)}\n`);
  change("Step two is done.", (line) => line.slice(0, line.length / 2));
  change("echo result-three", (line) => line + line);
  change("Do step three.", (line) => `\u0001garbage\n${line.replace("Do step three.", "Do step three. \\ud83d")}`);
  change("Do step four.", (line) => line.replace(/"parentUuid":"[^"]+"/, '"parentUuid":"never-written"').trimEnd());
  lines[0] = "\0".repeat(40) + lines[0].slice(40);
  writeFileSync(path, `${lines.join("")}{"type":"us`);
}

for (const Driver of [ClaudeCode, Codex]) {
  test(`${Driver.name} resumes a session that was compacted from a damaged one`, async (t) => {
    const { home, model, agent } = await setUp(t, Driver);
    const session = await agent.play(
      STEPS.map((step) => ({
        prompt: `Do step ${step}.`,
        replies: [{ calls: [agent.run(`echo result-${step}`)] }, `Step ${step} is done.`],
      })),
    );
    const status = (id) => home.keepsakeJson("status", "-s", id);
    damage((await status(session)).path);
    assert.ok((await status(session)).problems.length >= 4);

    const done = await home.keepsakeJson("compact", "-s", session, "--apply", "--new-session");
    const request = await agent.resume(done.session.id);
    const kept = [...STEPS.map((step) => `Do step ${step}.`), "Step one is done.", "result-two", "Step four is done."];
    for (const text of kept) assert.ok(request.text.includes(text), `the request lacks ${text}`);
    assert.deepEqual([model.refusals, (await status(done.session.id)).problems], [[], []]);
  });
}
