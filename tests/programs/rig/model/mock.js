// A scripted model on loopback. It logs every request and refuses those that a provider would refuse.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { anthropic } from "./anthropic.js";
import { chat } from "./chat.js";
import { findUnpaired, hasLoneSurrogate } from "./faults.js";
import { callBlock, newId, tokensOf } from "./request.js";
import { responses } from "./responses.js";

/** @typedef {import("./request.js").Request} Request */
/** @typedef {import("./request.js").Reply} Reply */
/** @typedef {import("./request.js").Failure} Failure */
/** @typedef {import("./request.js").Purpose} Purpose */
/** @typedef {(request: Request) => string | Reply | undefined | Promise<string | Reply | undefined>} Responder */
/** @typedef {(string | Reply | Responder)[] | Responder} Script */

/**
 * One wire format.
 * @typedef {object} Api
 * @property {Request["api"]} name
 * @property {RegExp} path
 * @property {boolean} adjacentResults
 * @property {(body: any) => Pick<Request, "system" | "blocks">} read
 * @property {(request: Request) => Purpose} purpose
 * @property {(request: Request) => string | undefined} findFault What this API alone refuses.
 * @property {Record<string, (...details: any[]) => string>} wording
 * @property {(failure: Failure) => object} error
 * @property {(failure: Failure) => object[]} [streamedOverflow]
 * @property {(request: Request, reply: Reply) => object} answer
 * @property {(answer: any) => Iterable<object | string>} stream
 */

const APIS = [anthropic, responses, chat];
const OVERFLOW = "context_length_exceeded";
// Claude Code asks again for a summary that lacks these tags.
const DEFAULT_TEXT = {
  summarizer: "<summary>MOCK SUMMARY of the earlier work.</summary>",
  title: '{"title":"Mock title"}',
};

/** @param {Api} api @returns {Request} */
function readRequest(api, path, headers, body) {
  const { system, blocks } = api.read(body);
  const tools = body.tools ?? [];
  const pieces = [system, ...tools.map((tool) => JSON.stringify(tool)), ...blocks.map((block) => block.text)];
  const text = pieces.filter(Boolean).join("\n");
  const request = { api: api.name, path, headers, body, system, tools, blocks, text, tokens: tokensOf(text) };
  return { ...request, purpose: api.purpose(request) };
}

/** @param {Api} api @param {Request} request @param {number} window @returns {Failure | undefined} */
function findRefusal(api, request, window) {
  const refusal = (message, code) => ({ status: 400, message, code });
  if (hasLoneSurrogate(request.body)) return refusal("The request body is not valid JSON: no low surrogate in string");
  const unpaired = findUnpaired(request.blocks, api.adjacentResults);
  if (unpaired) return refusal(api.wording[unpaired.fault](unpaired.callId));
  const fault = api.findFault(request);
  if (fault) return refusal(fault);
  if (request.tokens > window) return refusal(api.wording.overflow(request.tokens, window), OVERFLOW);
}

function sendJson(response, status, body, headers) {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

function sendEvents(response, events) {
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) {
    if (event.type) response.write(`event: ${event.type}\n`);
    response.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
  }
  response.end();
}

/** @param {Api} api @param {Request} request @param {Failure} failure */
function sendFailure(response, api, request, failure) {
  if (failure.code === OVERFLOW && request.body.stream && api.streamedOverflow) {
    sendEvents(response, api.streamedOverflow(failure));
  } else {
    sendJson(response, failure.status, api.error(failure), failure.headers);
  }
}

export class MockModel {
  /** Every request, oldest first. @type {Request[]} */
  requests = [];
  /** Why each refused request was refused. @type {string[]} */
  refusals = [];
  /** The most tokens that a request may have. */
  window = 1_000_000;
  /** The address, without `/v1`. */
  url = "";
  /** @type {Map<Purpose, Script>} */
  #scripts = new Map();

  /** Serves until the home is cleaned up. @param {import("../home.js").Home} home */
  static async start(home) {
    const model = new MockModel();
    const server = createServer((incoming, response) =>
      model.#serve(incoming, response).catch((error) => {
        model.refusals.push(`${incoming.url}: ${error.stack}`);
        sendJson(response, 400, anthropic.error(error));
      }),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    model.url = `http://127.0.0.1:${server.address().port}`;
    home.onCleanup(() => server.close().closeAllConnections());
    return model;
  }

  /**
   * Sets the replies to requests of one purpose. Past the end of a list, a short default text is the reply.
   * @param {Script} script
   * @param {Purpose} [purpose]
   */
  script(script, purpose = "main") {
    this.#scripts.set(purpose, Array.isArray(script) ? [...script] : script);
  }

  /** The logged requests of one purpose. @param {Purpose} [purpose] */
  sent(purpose = "main") {
    return this.requests.filter((request) => request.purpose === purpose);
  }

  /**
   * Runs an action, under a new script if one is given, and returns the main requests that arrived meanwhile.
   * @param {Script | undefined} script
   * @param {() => Promise<unknown>} action
   */
  async during(script, action) {
    if (script) this.script(script);
    const before = this.sent().length;
    await action();
    return this.sent().slice(before);
  }

  /** @param {Request} request @returns {Promise<Reply>} */
  async #nextReply(request) {
    const script = this.#scripts.get(request.purpose);
    const next = Array.isArray(script) ? script.shift() : script;
    const chosen = (typeof next === "function" ? await next(request) : next) ?? {};
    const reply = typeof chosen === "string" ? { text: chosen } : chosen;
    const calls = (reply.calls ?? []).map((call) => ({ id: newId("call"), ...call }));
    const text = reply.text ?? (calls.length ? undefined : (DEFAULT_TEXT[request.purpose] ?? "OK."));
    return { ...reply, text, calls };
  }

  async #serve(incoming, response) {
    const [path] = incoming.url.split("?");
    const api = APIS.find((candidate) => incoming.method === "POST" && candidate.path.test(path));
    if (!api) return sendJson(response, 404, anthropic.error({ type: "not_found_error", message: path }));

    const request = readRequest(api, path, incoming.headers, await json(incoming));
    this.requests.push(request);
    if (request.purpose === "count") return sendJson(response, 200, { input_tokens: request.tokens });

    const refusal = findRefusal(api, request, this.window);
    if (refusal) {
      request.refusal = refusal.message;
      this.refusals.push(refusal.message);
      return sendFailure(response, api, request, refusal);
    }

    const reply = await this.#nextReply(request);
    if (reply.delay) await sleep(reply.delay, undefined, { ref: false });
    if (reply.error) return sendFailure(response, api, request, reply.error);

    const said = [reply.thinking, reply.text, ...reply.calls.map((call) => callBlock(call).text)];
    request.usage = { input: request.tokens, output: tokensOf(said.filter(Boolean).join("\n")), ...reply.usage };
    const answer = api.answer(request, reply);
    if (request.body.stream) sendEvents(response, api.stream(answer));
    else sendJson(response, 200, answer);
  }
}
