// A conversation in each agent's format. A writer gives its session's `id`, its `file`, and `text(step)` to append there.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

const OPENCODE_DUMP = path.join(import.meta.dirname, "../fixtures/opencode/1.19.5/plain/opencode.sql");
const line = (record) => `${JSON.stringify(record)}\n`;

/** A time that moves on at each look, from an hour ago. */
function clock() {
  let time = Date.now() - 3_600_000;
  return () => new Date(++time);
}

function claudeCode(home, cwd) {
  const [id, now] = [randomUUID(), clock()];
  let parentUuid = null;
  const record = (fields) => {
    const head = { parentUuid, isSidechain: false, cwd, sessionId: id, version: "2.1.358" };
    return line({ ...head, ...fields, uuid: (parentUuid = randomUUID()), timestamp: now() });
  };
  const user = (content, fields) => record({ type: "user", message: { role: "user", content }, ...fields });
  const assistant = (block, tokens) => {
    const usage = { input_tokens: 3, cache_read_input_tokens: tokens - 3, output_tokens: 40 };
    const message = {
      model: "claude-sonnet-4-5",
      id: `msg_${randomUUID()}`,
      role: "assistant",
      content: [block],
      usage,
    };
    return record({ type: "assistant", message });
  };
  const text = ({ prompt, answer, summary, tool, command, content, output, tokens, ...step }) => {
    if (prompt) return user(prompt);
    if (answer) return assistant({ type: "text", text: answer }, tokens);
    if (summary) {
      const compactMetadata = { trigger: "auto", preTokens: tokens };
      const boundary = record({ parentUuid: null, type: "system", subtype: "compact_boundary", compactMetadata });
      return boundary + user(summary, { isCompactSummary: true });
    }
    const [name, callId] = [{ read: "Read", run: "Bash", write: "Write" }[tool], `toolu_${randomUUID()}`];
    const input = command ? { command } : { file_path: `${cwd}/${step.path}`, content };
    const call = assistant({ type: "tool_use", id: callId, name, input }, tokens);
    const result = [{ tool_use_id: callId, type: "tool_result", content: output }];
    return call + user(result, { toolUseResult: { content: content ?? output } });
  };
  return { id, file: path.join(home, ".claude/projects", cwd.replace(/[^a-zA-Z0-9]/g, "-"), `${id}.jsonl`), text };
}

function codex(home, cwd) {
  const [id, now] = [randomUUID(), clock()];
  let ordinal = 0;
  const record = (type, payload) => line({ timestamp: now(), ordinal: ordinal++, type, payload });
  const [item, event] = ["response_item", "event_msg"].map((type) => (payload) => record(type, payload));
  const message = (role, text) => {
    const content = [{ type: role === "user" ? "input_text" : "output_text", text }];
    return { type: "message", id: `msg_${randomUUID()}`, role, content };
  };
  const usage = (tokens) => {
    const last_token_usage = { input_tokens: tokens, output_tokens: 40, total_tokens: tokens + 40 };
    return event({ type: "token_count", info: { last_token_usage, model_context_window: 258_400 } });
  };
  const meta = { id, timestamp: now(), cwd, cli_version: "0.177.4", source: "cli", model_provider: "openai" };
  const head = record("session_meta", { ...meta, base_instructions: { text: "Work well. ".repeat(2000) } });
  const text = ({ prompt, answer, summary, command, content, output, tokens, ...step }) => {
    if (prompt) {
      const context = record("turn_context", { cwd, model: "gpt-5" });
      return event({ type: "task_started", turn_id: randomUUID() }) + context + item(message("user", prompt));
    }
    if (answer) return item(message("assistant", answer)) + usage(tokens) + event({ type: "task_complete" });
    if (summary) return record("compacted", { message: summary, replacement_history: [message("user", summary)] });
    const [call_id, cmd] = [
      randomUUID(),
      command ?? `cat ${content ? `<<'END' >${step.path}\n${content}\nEND` : step.path}`,
    ];
    return (
      item({ type: "function_call", name: "exec_command", arguments: JSON.stringify({ cmd }), call_id }) +
      item({ type: "function_call_output", call_id, output: `Process exited with code 0\nOutput:\n${output}` }) +
      usage(tokens) +
      event({ type: "item_completed", item: { type: "CommandExecution", id: call_id, aggregated_output: output } })
    );
  };
  const name = `rollout-2027-01-02T10-00-00-${id}.jsonl`;
  return { id, file: path.join(home, ".codex/sessions/2027/01/02", name), head, text };
}

let opencodeRows = 0;

/** Its text is SQL. */
function opencode(home, cwd) {
  const now = clock();
  const next = (prefix) => `${prefix}_${(++opencodeRows).toString(16).padStart(12, "0")}00000000000000`;
  const quoted = (value) =>
    `'${(typeof value === "object" ? JSON.stringify(value) : `${value}`).replaceAll("'", "''")}'`;
  const insert = (table, ...values) => `INSERT INTO ${table} VALUES (${values.map(quoted)});\n`;
  const [id, model] = [next("ses"), { providerID: "anthropic", modelID: "claude-sonnet-4-5" }];
  let parentID;
  const message = (info, ...parts) => {
    const [messageId, time] = [next("msg"), +now()];
    if (info.role === "user") parentID = messageId;
    const row = insert("message", messageId, id, time, time, { ...info, time: { created: time, completed: time } });
    return row + parts.map((part) => insert("part", next("prt"), messageId, id, time, time, part)).join("");
  };
  const user = (part) => message({ role: "user", agent: "build", model }, part);
  const assistant = (part, input, fields) => {
    const tokens = { total: input + 40, input, output: 40, reasoning: 0, cache: { write: 0, read: 0 } };
    const info = { parentID, role: "assistant", agent: "build", ...model, tokens, finish: "stop", ...fields };
    return message(info, { type: "step-start" }, part, { type: "step-finish", tokens });
  };
  const text = ({ prompt, answer, summary, tool, command, content, output, tokens, ...step }) => {
    if (prompt) return user({ type: "text", text: prompt });
    if (answer) return assistant({ type: "text", text: answer }, tokens);
    if (summary) {
      const question = user({ type: "compaction", auto: true });
      return question + assistant({ type: "text", text: summary }, tokens, { summary: true, agent: "compaction" });
    }
    const input = command ? { command } : { filePath: step.path, content };
    const state = { status: "completed", input, output, metadata: { exit: 0, output } };
    const part = { type: "tool", tool: command ? "bash" : tool, callID: randomUUID(), state };
    return assistant(part, tokens, { finish: "tool-calls" });
  };
  const file = path.join(home, ".local/share/opencode/opencode.db");
  const tables = () =>
    fs
      .readFileSync(OPENCODE_DUMP, "utf8")
      .match(/^CREATE [^;]*;/gm)
      .join("\n");
  const session = "session (id, project_id, slug, directory, title, version, time_created, time_updated)";
  const head = insert(session, id, "global", "shop", cwd, "Shop work", "1.19.5", +now(), +now());
  return { id, file, head: (fs.existsSync(file) ? "" : `PRAGMA journal_mode = WAL; ${tables()}\n`) + head, text };
}

/** Aider has no tools and logs no compaction, so the output is in its replies, and a summary starts a new chat. */
function aider(home, cwd) {
  let start = Date.now() - 86_400_000;
  const opening = () => {
    const time = new Date((start += 1000)).toISOString().slice(0, 19).replace("T", " ");
    return `\n# aider chat started at ${time}\n\n> Aider v0.86.2  \n> Model: gpt-4.1 with diff edit format  \n`;
  };
  const text = ({ prompt, answer, summary, content, output, tokens }) => {
    if (prompt) return `\n#### ${prompt}  \n`;
    if (answer) return `\n${answer}\n\n> Tokens: ${Math.round(tokens / 1000)}k sent, 40 received.  \n`;
    return summary ? opening() : `\n~~~rust\n${content ?? output}\n~~~\n`;
  };
  return { file: path.join(cwd, ".aider.chat.history.md"), head: opening(), text };
}

/** A message list has no boundary, so all of it is the live window. */
function json(home, cwd) {
  const text = ({ prompt, answer, summary, tool, command, content, output, ...step }) => {
    if (!tool) return line({ role: answer ? "assistant" : "user", content: prompt ?? answer ?? summary });
    const [id, input] = [randomUUID(), JSON.stringify({ command, path: step.path, content })];
    const tool_calls = [{ id, type: "function", function: { name: tool, arguments: input } }];
    return line({ role: "assistant", tool_calls }) + line({ role: "tool", tool_call_id: id, content: output });
  };
  return { file: path.join(cwd, "messages.jsonl"), text };
}

export const FORMATS = { "claude-code": claudeCode, codex, opencode, aider, json };
