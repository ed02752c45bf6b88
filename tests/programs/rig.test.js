// The rig's own tests: each real agent works against the mock, and the mock is as strict as it claims.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Aider, ClaudeCode, Codex, fakeSecret, Home, MockModel, Opencode, setUp } from "./rig/index.js";

const has = (request, kind, role, text) =>
  request.blocks.some((block) => block.kind === kind && block.role === role && block.text.includes(text));

const AGENTS = [
  { name: "Claude Code", Driver: ClaudeCode, resumeCommand: "claude --resume" },
  { name: "older Claude Code", Driver: ClaudeCode, options: { older: true }, resumeCommand: "claude --resume" },
  { name: "Codex", Driver: Codex, resumeCommand: "codex resume" },
  { name: "opencode", Driver: Opencode, resumeCommand: "opencode --session" },
];

const COMPACT = {
  "claude-code": (live) => live.say("/compact"),
  codex: async (live) => {
    const finished = () => live.events().filter((event) => event.method === "turn/completed").length;
    const before = finished();
    await live.rpc("thread/compact/start", { threadId: live.session });
    await live.child.until(() => finished() > before);
  },
  opencode: (live) => live.http("POST", `/session/${live.session}/summarize`, { providerID: "mock", modelID: "m1" }),
};

for (const { name, Driver, options, resumeCommand } of AGENTS) {
  test(`${name} uses its tools, then resumes by id and in a terminal`, async (t) => {
    const { home, model, agent } = await setUp(t, Driver, options);
    home.write("tax.py", "RATE = 0.2\n");
    const replies = [
      { thinking: "Look first.", text: "Looking.", calls: [agent.read("tax.py"), agent.run("echo $((6 * 7))x")] },
      { thinking: "Now edit.", calls: [agent.edit("tax.py", "RATE = 0.2", "RATE = 0.25")] },
      "The rate is raised.",
    ];
    const session = await agent.play([{ prompt: "Raise the rate.", replies }, { prompt: "Thank you." }]);
    assert.equal(home.read("tax.py"), "RATE = 0.25\n");
    assert.equal(model.sent().length, 4);

    const resumed = await agent.resume(session, "First return.");
    assert.ok(has(resumed, "text", "user", "Raise the rate."));
    assert.ok(has(resumed, "thinking", "assistant", "Look first."));
    assert.ok(has(resumed, "result", "tool", "RATE = 0.2"));
    assert.ok(has(resumed, "result", "tool", "42x"));
    assert.ok(has(resumed, "text", "assistant", "The rate is raised."));

    const typed = await agent.shell(`${resumeCommand} ${session}`, "Second return.");
    assert.ok(has(typed, "text", "user", "First return."));
    assert.ok(has(typed, "text", "user", "Second return."));
    assert.deepEqual(model.refusals, []);
  });

  test(`${name} stays open, and its own compaction is not a main request`, async (t) => {
    const { model, agent } = await setUp(t, Driver, options);
    const live = await agent.live();
    await live.say("One.", ["First answer."]);
    assert.ok(has(await live.say("Two."), "text", "assistant", "First answer."));
    await COMPACT[agent.id](live);
    assert.match((await live.say("Three.")).text, /MOCK SUMMARY/);
    await live.close();
    assert.equal(model.sent().length, 3);
    assert.equal(model.sent("summarizer").length, 1);

    const reopened = await agent.live({ session: live.session });
    assert.ok(has(await reopened.say("Four."), "text", "user", "Three."));
    assert.deepEqual(model.refusals, []);
  });
}

const task = { description: "Find the rate", prompt: "Find the rate." };
for (const [Driver, call] of [
  [ClaudeCode, { name: "Agent", input: { ...task, subagent_type: "general-purpose", run_in_background: false } }],
  [Opencode, { name: "task", input: { ...task, subagent_type: "general" } }],
]) {
  test(`a sub-agent of ${Driver.name} has its own script`, async (t) => {
    const { model, agent } = await setUp(t, Driver);
    model.script(["The rate is 0.2."], "subagent");
    await agent.play([{ prompt: "Delegate.", replies: [{ calls: [call] }] }]);
    assert.match(model.sent()[1].text, /The rate is 0\.2\./);
  });
}

test("Aider plays, then resumes by file and in a terminal", async (t) => {
  const { model, agent } = await setUp(t, Aider);
  const session = await agent.play([{ prompt: "Raise the rate.", replies: ["Which file?"] }]);
  assert.ok(has(await agent.resume(session, "First return."), "text", "assistant", "Which file?"));
  assert.ok(has(await agent.shell("aider --restore-chat-history"), "text", "user", "First return."));
  assert.deepEqual(model.refusals, []);
});

const user = (content) => ({ role: "user", content });
const APIS = {
  messages: {
    field: "messages",
    call: { role: "assistant", content: [{ type: "tool_use", id: "c1", name: "ls", input: {} }] },
    result: user([{ type: "tool_result", tool_use_id: "c1", content: "a" }]),
    overflow: /prompt is too long: 101 tokens > 100 maximum/,
  },
  responses: {
    field: "input",
    call: { type: "function_call", call_id: "c1", name: "ls", arguments: "{}" },
    result: { type: "function_call_output", call_id: "c1", output: "a" },
    overflow: /exceeds the context window/,
  },
  "chat/completions": {
    field: "messages",
    call: { role: "assistant", tool_calls: [{ id: "c1", function: { name: "ls", arguments: "{}" } }] },
    result: { role: "tool", tool_call_id: "c1", content: "a" },
    overflow: /maximum context length is 100 tokens/,
  },
};

async function client(t, path) {
  const model = await MockModel.start(new Home(t));
  const post = (history, suffix = "") => {
    const body = JSON.stringify({ model: "m", [APIS[path].field]: history });
    return fetch(`${model.url}/v1/${path}${suffix}`, { method: "POST", body });
  };
  const accepts = async (history) => {
    const response = await post(history);
    assert.equal(response.status, 200, model.refusals.at(-1));
    return response.json();
  };
  const refuses = async (history, wording) => {
    const response = await post(history);
    assert.equal(response.status, 400);
    const { message } = (await response.json()).error;
    assert.match(message, wording);
    assert.equal(model.refusals.at(-1), message);
  };
  return { model, post, accepts, refuses };
}

for (const [path, { call, result, overflow }] of Object.entries(APIS)) {
  test(`${path} refuses broken pairs, lone surrogates and too many tokens`, async (t) => {
    const { model, accepts, refuses } = await client(t, path);
    model.window = 100;
    await accepts([user("🙂"), call, result]);
    await refuses([user("Go."), call, user("Next.")], /c1/);
    await refuses([user("Go."), result], /c1/);
    await refuses([user("Go."), call, result, result], /c1/);
    await refuses([user("Go."), call, result, call, result], /c1/);
    if (path !== "responses") await refuses([user("Go."), call, user("Between."), result], /c1/);
    await refuses([user("🙂".slice(0, 1))], /surrogate/);
    await accepts([user("x".repeat(400))]);
    await refuses([user("x".repeat(401))], overflow);
  });
}

test("messages refuses empty text, and thinking after an edit", async (t) => {
  const { model, accepts, refuses } = await client(t, "messages");
  await refuses([user([{ type: "text", text: "" }])], /non-empty/);
  model.script([{ thinking: "Hmm.", text: "Done." }], "summarizer");
  const answer = { role: "assistant", content: (await accepts([user("Go.")])).content };
  await accepts([user("Go."), answer, user("Next.")]);
  await refuses([user("Edited."), answer, user("Next.")], /signature/);
});

test("responses refuses reasoning that it did not write", async (t) => {
  const { refuses } = await client(t, "responses");
  await refuses([user("Go."), { type: "reasoning", summary: [], encrypted_content: "AAAA" }], /could not be verified/);
});

test("usage follows the text, unless the script says otherwise", async (t) => {
  const { model, post, accepts } = await client(t, "messages");
  const history = [user("x".repeat(40))];
  const limited = { status: 429, message: "Slow down.", headers: { "retry-after": "3" } };
  model.script([(request) => request.text.slice(0, 8), { usage: { input: 900 } }, { error: limited }], "summarizer");
  assert.deepEqual(await (await post(history, "/count_tokens")).json(), { input_tokens: 10 });
  const total = ({ usage }) => Object.values(usage).reduce((sum, tokens) => sum + tokens);
  assert.equal(total(await accepts(history)), 10 + 2);
  await accepts(history);
  assert.equal(model.requests.at(-1).usage.input, 900);
  const response = await post(history);
  assert.deepEqual([response.status, response.headers.get("retry-after")], [429, "3"]);
  assert.deepEqual(model.refusals, []);
});

test("a fake secret has its kind's shape and follows its seed", () => {
  assert.match(fakeSecret(), /^ghp_[A-Za-z0-9]{36}$/);
  assert.equal(fakeSecret("aws", 1), fakeSecret("aws", 1));
  assert.notEqual(fakeSecret("aws", 1), fakeSecret("aws", 2));
});
