// The provider-neutral view of requests and replies.
import { createHash, randomUUID } from "node:crypto";

/**
 * @typedef {object} Block
 * @property {"text" | "thinking" | "call" | "result" | "image" | "tools" | "other"} kind
 * @property {"system" | "user" | "assistant" | "tool"} role
 * @property {string} text For a call, the tool's name and input.
 * @property {string} [callId]
 * @property {string} [name] The tool that a call names.
 * @property {string} [signature]
 */

/** @typedef {"main" | "subagent" | "summarizer" | "title" | "count" | "other"} Purpose */

/**
 * @typedef {object} Request
 * @property {"anthropic" | "responses" | "chat"} api
 * @property {Purpose} purpose
 * @property {string} system The system prompt, where it travels outside the messages.
 * @property {object[]} tools
 * @property {Block[]} blocks
 * @property {string} text The system prompt, the tools and every block.
 * @property {number} tokens
 * @property {string} path
 * @property {Record<string, string>} headers
 * @property {any} body
 * @property {Usage} [usage] What the reply reported.
 * @property {string} [refusal] Why it was refused.
 */

/** @typedef {{input: number, output: number}} Usage */
/** @typedef {{name: string, input: object | string, id?: string, namespace?: string}} Call A string is a free-form tool's input. */
/** @typedef {{status: number, message: string, type?: string, code?: string, headers?: object}} Failure */

/**
 * @typedef {object} Reply
 * @property {string} [text]
 * @property {string} [thinking]
 * @property {Call[]} [calls]
 * @property {Partial<Usage>} [usage]
 * @property {Failure} [error]
 * @property {number} [delay] Milliseconds.
 */

/** The mock's tokenizer. @param {string} text */
export const tokensOf = (text) => Math.ceil(text.length / 4);

/** @param {string} prefix */
export const newId = (prefix) => `${prefix}_${randomUUID().replaceAll("-", "").slice(0, 24)}`;

/** @param {unknown} value */
export const digest = (value) => createHash("sha256").update(JSON.stringify(value)).digest("base64");

/** @param {Call} call */
export const inputText = ({ input }) => (typeof input === "string" ? input : JSON.stringify(input));

/** @param {Call} call @returns {Block} */
export function callBlock(call) {
  return { kind: "call", role: "assistant", text: `${call.name} ${inputText(call)}`, name: call.name, callId: call.id };
}

/** @param {string} callId @param {string | any[]} content @returns {Block} */
export const resultBlock = (callId, content) => ({ kind: "result", role: "tool", text: textOf(content), callId });

/** Every API takes a string in place of a list of parts. @param {string | any[] | null | undefined} content */
export const partsOf = (content) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));

/** @param {string} role @param {any} part @returns {Block} */
export function partBlock(role, part) {
  const block = { role: role === "developer" ? "system" : role };
  if (typeof part.text === "string") return { ...block, kind: "text", text: part.text };
  if (part.type.includes("image")) return { ...block, kind: "image", text: "[image]" };
  return { ...block, kind: "other", text: JSON.stringify({ ...part, cache_control: undefined }) };
}

/** @param {string | any[] | undefined} content */
export function textOf(content) {
  return partsOf(content)
    .map((part) => partBlock("user", part).text)
    .join("\n");
}

/** The error body of both OpenAI APIs. @param {Failure} failure */
export function openAiError({ message, type = "invalid_request_error", code = null }) {
  return { error: { message, type, param: null, code } };
}
