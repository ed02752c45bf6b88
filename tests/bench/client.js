// Clients of the language server and the MCP server.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import readline from "node:readline";
import { pathToFileURL } from "node:url";
import { BINARY } from "./home.js";

class Client extends EventEmitter {
  #requests = 0;

  constructor(home, words) {
    super();
    this.process = spawn(BINARY, words, { ...home.options, stdio: ["pipe", "pipe", "inherit"] });
  }

  receive(text) {
    const message = JSON.parse(text);
    if (message.method && "id" in message) this.send({ id: message.id, result: null });
    this.emit(message.method ?? `answer ${message.id}`, message);
  }

  async next(name) {
    return (await once(this, name, { signal: AbortSignal.timeout(120_000) }))[0];
  }

  async request(method, params) {
    this.send({ id: ++this.#requests, method, params });
    const { result, error } = await this.next(`answer ${this.#requests}`);
    if (error || result?.isError) throw new Error(`${method} failed: ${JSON.stringify(error ?? result)}`);
    return result;
  }

  /** The server's CPU time so far in milliseconds, and its resident memory in MiB. */
  usage() {
    const read = (name) => fs.readFileSync(`/proc/${this.process.pid}/${name}`, "utf8");
    const [user, system] = read("stat").split(" ").slice(13, 15).map(Number);
    return { cpu: (user + system) * 10, memory: /VmRSS:\s*(\d+)/.exec(read("status"))[1] / 1024 };
  }

  async close() {
    this.process.stdin.end();
    await once(this.process, "exit");
  }
}

export class Editor extends Client {
  /** It is done when the status bar's gauge has come, which is `gauge`. */
  static async start(home) {
    const editor = new Editor(home, ["lsp"]);
    let unread = Buffer.alloc(0);
    editor.process.stdout.on("data", (chunk) => {
      unread = Buffer.concat([unread, chunk]);
      for (let end; (end = unread.indexOf("\r\n\r\n")) >= 0;) {
        const next = end + 4 + Number(/\d+/.exec(unread.toString("latin1", 0, end))[0]);
        if (unread.length < next) break;
        editor.receive(unread.toString("utf8", end + 4, next));
        unread = unread.subarray(next);
      }
    });
    const workspaceFolders = [{ uri: pathToFileURL(home.project), name: "shop" }];
    await editor.request("initialize", {
      capabilities: {},
      workspaceFolders,
      initializationOptions: { client: "vscode" },
    });
    editor.send({ method: "initialized", params: {} });
    editor.gauge = await new Promise((resolve) =>
      editor.on("keepsake/occupancy", ({ params }) => params.primary && resolve(params)),
    );
    return editor;
  }

  send(message) {
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    this.process.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  }

  /** Opens a document and keeps it current, as an editor does. Gives its text. */
  async open(uri) {
    const { text } = await this.request("keepsake/document", { uri });
    let version = 1;
    this.send({
      method: "textDocument/didOpen",
      params: { textDocument: { uri, languageId: "keepsake", version, text } },
    });
    this.on("keepsake/documentChanged", async () => {
      const contentChanges = [await this.request("keepsake/document", { uri })];
      this.send({
        method: "textDocument/didChange",
        params: { textDocument: { uri, version: ++version }, contentChanges },
      });
    });
    return text;
  }

  async close() {
    this.removeAllListeners("keepsake/documentChanged");
    await this.request("shutdown");
    await super.close();
  }
}

export class Model extends Client {
  static async start(home, session) {
    const model = new Model(home, ["mcp", "-s", session]);
    readline.createInterface(model.process.stdout).on("line", (line) => model.receive(line));
    const clientInfo = { name: "bench", version: "1" };
    await model.request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
    model.send({ method: "notifications/initialized" });
    return model;
  }

  send(message) {
    this.process.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  call(name, input) {
    return this.request("tools/call", { name, arguments: input });
  }
}
