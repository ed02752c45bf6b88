import { Agent } from "./agent.js";

export class Opencode extends Agent {
  id = "opencode";
  ready = /Mock model[^]*commands/;

  /** @param {{window?: number, config?: object}} [options] `window` is what the agent believes its model to have. */
  constructor(home, model, { window = 200_000, config } = {}) {
    super(home, model);
    Object.assign(home.env, {
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      // It tries to install its plugin SDK at every start.
      npm_config_offline: "true",
    });
    const mock = {
      npm: "@ai-sdk/openai-compatible",
      options: { baseURL: `${model.url}/v1`, apiKey: "dummy" },
      models: { m1: { name: "Mock model", limit: { context: window, output: 4000 } } },
    };
    const settings = {
      model: "mock/m1",
      enabled_providers: ["mock"],
      provider: { mock },
      share: "disabled",
      ...config,
    };
    home.write("~/.config/opencode/opencode.json", JSON.stringify(settings));
  }

  /** @param {string} path */
  read(path) {
    return { name: "read", input: { filePath: this.home.resolve(path) } };
  }

  /** @param {string} command */
  run(command) {
    return { name: "bash", input: { command, description: "Run a command" } };
  }

  /** @param {string} path @param {string} before @param {string} after */
  edit(path, before, after) {
    return { name: "edit", input: { filePath: this.home.resolve(path), oldString: before, newString: after } };
  }

  /** @param {string} prompt @param {import("./agent.js").Launch} launch */
  async oneShot(prompt, { session, args = [] }) {
    const resume = session ? ["--session", session] : [];
    const child = await this.home.run("opencode", ["run", "--format", "json", ...resume, ...args], { input: prompt });
    return child.jsonLines()[0].sessionID;
  }

  /**
   * `opencode serve` with one session. `http(method, path, body)` calls it.
   * @param {import("./agent.js").Launch} [launch]
   * @returns {Promise<import("./agent.js").Live & {url: string, http: Function}>}
   */
  async live({ session, args = [] } = {}) {
    const child = this.home.start("opencode", ["serve", "--hostname", "127.0.0.1", "--port", "0", ...args]);
    const [url] = await child.until(() => child.stdout.match(/http:\/\/127\.0\.0\.1:\d+(?=\s)/));
    const http = async (method, path, body) => {
      const headers = { "content-type": "application/json" };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
      return response.json();
    };
    session ??= (await http("POST", "/session", {})).id;
    const say = async (text, replies) => {
      const send = () => http("POST", `/session/${session}/message`, { parts: [{ type: "text", text }] });
      return (await this.model.during(replies, send))[0];
    };
    return { session, child, say, url, http, close: () => child.stop("SIGTERM") };
  }
}
