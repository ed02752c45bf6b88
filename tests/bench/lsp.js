// Times the language server on a large Claude Code session, with its document open as in an editor.
//
//   node tests/bench/lsp.js BINARY [TRANSCRIPT]
//
// Without a transcript it invents one of 100 MB. The server runs on a copy, in a scratch home.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const SAMPLES = 200;
const IDLE_SECONDS = 10;
const [binary, source] = process.argv.slice(2);
if (!binary) throw new Error("Usage: node tests/bench/lsp.js BINARY [TRANSCRIPT]");

const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "keepsake-bench-")));
const cwd = path.join(home, "project");
const store = path.join(home, ".claude/projects", cwd.replace(/[^a-zA-Z0-9]/g, "-"));
let sessionId = randomUUID();
let parentUuid = null;
let file;

function append(...records) {
  const lines = records.map((fields) => {
    const record = { parentUuid, uuid: randomUUID(), sessionId, cwd, timestamp: new Date(), ...fields };
    parentUuid = record.uuid;
    return `${JSON.stringify(record)}\n`;
  });
  fs.appendFileSync(file, lines.join(""));
}

const user = (content, fields) => ({ type: "user", message: { role: "user", content }, ...fields });

function exchange(tokens, output) {
  const id = randomUUID();
  const content = [{ type: "tool_use", id, name: "Read", input: { file_path: `${cwd}/src/${tokens}.rs` } }];
  const usage = { input_tokens: tokens, output_tokens: 40 };
  const message = { id, role: "assistant", model: "claude-sonnet-4-5", content, usage };
  return [{ type: "assistant", message }, user([{ type: "tool_result", tool_use_id: id, content: output }])];
}

function prepare() {
  for (const folder of [cwd, store]) fs.mkdirSync(folder, { recursive: true });
  if (source) {
    const lines = fs.readFileSync(source, "utf8").trimEnd().split("\n");
    const last = JSON.parse(lines.findLast((line) => JSON.parse(line).uuid));
    [sessionId, parentUuid] = [last.sessionId, last.uuid];
    file = path.join(store, `${sessionId}.jsonl`);
    const text = `${lines.join("\n")}\n`;
    return fs.writeFileSync(file, text.replaceAll(JSON.stringify(last.cwd), JSON.stringify(cwd)));
  }
  file = path.join(store, `${sessionId}.jsonl`);
  do {
    append({ type: "system", subtype: "compact_boundary", parentUuid: null, compactMetadata: { trigger: "auto" } });
    append(user("What happened so far.", { isCompactSummary: true }), user("Go on with the next file."));
    for (let tokens = 20_000; tokens < 170_000; tokens += 500) append(...exchange(tokens, "let a = 1;\n".repeat(150)));
  } while (fs.statSync(file).size < 100e6);
}

prepare();
const server = spawn(path.resolve(binary), ["lsp"], { cwd, env: { HOME: home }, stdio: ["pipe", "pipe", "inherit"] });
const messages = new EventEmitter();
let unread = Buffer.alloc(0);
server.stdout.on("data", (chunk) => {
  unread = Buffer.concat([unread, chunk]);
  for (let end; (end = unread.indexOf("\r\n\r\n")) >= 0;) {
    const next = end + 4 + Number(/\d+/.exec(unread.toString("latin1", 0, end))[0]);
    if (unread.length < next) break;
    const message = JSON.parse(unread.toString("utf8", end + 4, next));
    unread = unread.subarray(next);
    messages.emit(message.method ?? `answer ${message.id}`, message);
  }
});

function send(message) {
  const body = JSON.stringify({ jsonrpc: "2.0", ...message });
  server.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
}

const next = async (name) => (await once(messages, name, { signal: AbortSignal.timeout(60_000) }))[0];
let requests = 0;

async function request(method, params) {
  send({ id: ++requests, method, params });
  const { result, error } = await next(`answer ${requests}`);
  if (!result) throw new Error(`${method} gave nothing: ${error?.message}`);
  return result;
}

const pause = () => sleep(5);

async function time(name, samples, before, work) {
  const times = [];
  for (let sample = 0; sample < samples; sample++) {
    await before();
    const start = performance.now();
    await work(sample);
    times.push(performance.now() - start);
  }
  times.sort((a, b) => a - b);
  const at = (share) => times[Math.ceil(share * samples) - 1].toFixed(1).padStart(7);
  console.log(`${name.padEnd(22)} p50 ${at(0.5)} ms   p95 ${at(0.95)} ms   of ${samples}`);
}

try {
  let uri, tokens, text;
  await time("start to first gauge", 1, pause, async () => {
    const workspaceFolders = [{ uri: pathToFileURL(cwd), name: "project" }];
    await request("initialize", { capabilities: {}, workspaceFolders, initializationOptions: { client: "vscode" } });
    send({ method: "initialized", params: {} });
    const { params } = await next("keepsake/occupancy");
    [uri, tokens] = [params.uri, params.occupancy.tokens];
  });
  await time("document", 1, pause, async () => ({ text } = await request("keepsake/document", { uri })));
  let version = 1;
  send({ method: "textDocument/didOpen", params: { textDocument: { uri, languageId: "keepsake", version, text } } });
  messages.on("keepsake/documentChanged", async () => {
    const contentChanges = [await request("keepsake/document", { uri })];
    send({ method: "textDocument/didChange", params: { textDocument: { uri, version: ++version }, contentChanges } });
  });
  const lines = text.split("\n").flatMap((line, number) => (/^(##|- )/.test(line) ? [number] : []));
  const place = (sample) => ({ line: lines[(sample * 37) % lines.length], character: 3 });
  console.log(`${(fs.statSync(file).size / 1e6).toFixed(0)} MB, ${tokens} tokens, ${lines.length} items`);

  const hover = (sample) => request("textDocument/hover", { textDocument: { uri }, position: place(sample) });
  await time("hover", SAMPLES, pause, hover);
  await time("code action", SAMPLES, pause, (sample) => {
    const range = { start: place(sample), end: place(sample) };
    return request("textDocument/codeAction", { textDocument: { uri }, range, context: { diagnostics: [] } });
  });
  const grow = async () => {
    append(...exchange((tokens += 100), "fn main() {}\n".repeat(10)));
    while ((await next("keepsake/occupancy")).params.occupancy.tokens < tokens);
  };
  await time("append to gauge", SAMPLES, () => sleep(70), grow);
  await time("hover just after one", SAMPLES / 4, grow, hover);
  if (process.platform === "linux") {
    const ticks = () => fs.readFileSync(`/proc/${server.pid}/stat`, "utf8").split(" ").slice(13, 15).map(Number);
    await sleep(1_000);
    const before = ticks();
    await sleep(IDLE_SECONDS * 1_000);
    const used = ticks().reduce((sum, now, index) => sum + now - before[index], 0);
    console.log(`idle: ${used * 10} ms of CPU in ${IDLE_SECONDS} s`);
  }
} finally {
  server.stdin.end();
  await once(server, "exit");
  fs.rmSync(home, { recursive: true });
}
