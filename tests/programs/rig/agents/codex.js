import { once } from "node:events";
import { existsSync, realpathSync } from "node:fs";
import WebSocket from "ws";
import { Agent } from "./agent.js";

/** JSON-RPC with the app server, which speaks WebSocket on a Unix socket. */
async function connect(child, path) {
  await child.until(() => existsSync(path));
  const socket = new WebSocket(`ws+unix:${realpathSync(path)}`, { perMessageDeflate: false });
  const received = [];
  socket.on("message", (data) => received.push(JSON.parse(data)));
  await once(socket, "open");
  // Stopping the server resets the connection. A call in flight learns of that from the process.
  socket.on("error", () => {});
  let lastId = 0;
  const rpc = async (method, params = {}) => {
    const id = ++lastId;
    socket.send(JSON.stringify({ id, method, params }));
    const reply = await child.until(() => received.find((message) => message.id === id && !message.method));
    if (reply.error) throw new Error(`${method}: ${JSON.stringify(reply.error)}`);
    return reply.result;
  };
  await rpc("initialize", { clientInfo: { name: "keepsake-tests", version: "0" } });
  socket.send(JSON.stringify({ method: "initialized" }));
  return { rpc, events: () => received.filter((message) => message.method) };
}

/** The default model reaches every tool through a script given to its one `exec` tool. */
const scripted = (tool, input) => ({ name: "exec", input: `text(await tools.${tool}(${JSON.stringify(input)}))` });

export class Codex extends Agent {
  id = "codex";
  ready = /^›[^]*\/shop/m;

  /** @param {{config?: string}} [options] `config` is more top-level TOML, in dotted keys. */
  constructor(home, model, { config = "" } = {}) {
    super(home, model);
    home.env.MOCK_API_KEY = "dummy";
    home.write(
      "~/.codex/config.toml",
      `model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
${config}

[analytics]
enabled = false

[features]
daemon_auto_start = false
daemon_updates = false
shell_snapshot = false
plugins = false
apps = false

[model_providers.mock]
name = "mock"
base_url = "${model.url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[projects."${home.project}"]
trust_level = "trusted"
`,
    );
  }

  /** @param {string} path */
  read(path) {
    return this.run(`cat ${path}`);
  }

  /** @param {string} command */
  run(command) {
    return scripted("exec_command", { cmd: command, login: false });
  }

  /** @param {string} path @param {string} before Whole lines. @param {string} after */
  edit(path, before, after) {
    const hunk = `${before.replace(/^/gm, "-")}\n${after.replace(/^/gm, "+")}`;
    return scripted("apply_patch", `*** Begin Patch\n*** Update File: ${path}\n@@\n${hunk}\n*** End Patch`);
  }

  /** @param {string} prompt @param {import("./agent.js").Launch} launch */
  async oneShot(prompt, { session, args = [] }) {
    const resume = session ? ["resume", session] : [];
    const child = await this.home.run("codex", ["exec", "--json", ...args, ...resume, "-"], { input: prompt });
    const id = child.jsonLines().find((event) => event.type === "thread.started").thread_id;
    if (session && id !== session) throw new Error(`Codex started ${id} instead of resuming ${session}.`);
    return id;
  }

  /**
   * The shared app server with one thread loaded. `rpc` calls it, and `events()` gives its notifications.
   * @param {import("./agent.js").Launch} [launch]
   * @returns {Promise<import("./agent.js").Live & {rpc: Function, events: () => any[]}>}
   */
  async live({ session, args = [] } = {}) {
    const child = this.home.start("codex", ["app-server", "--listen", "unix://", ...args]);
    const path = this.home.resolve("~/.codex/app-server-control/app-server-control.sock");
    const { rpc, events } = await connect(child, path);
    const { thread } = session
      ? await rpc("thread/resume", { threadId: session })
      : await rpc("thread/start", { cwd: this.home.project });
    const say = async (text, replies) => {
      const [request] = await this.model.during(replies, async () => {
        const { turn } = await rpc("turn/start", { threadId: thread.id, input: [{ type: "text", text }] });
        const endsTurn = ({ method, params }) => method === "turn/completed" && params.turn.id === turn.id;
        await child.until(() => events().some(endsTurn));
      });
      return request;
    };
    return { session: thread.id, child, say, rpc, events, close: () => child.stop("SIGTERM") };
  }
}
