// The Anthropic Messages API.
import { callBlock, digest, newId, partBlock, partsOf, resultBlock, textOf } from "./request.js";

/** A signature covers the thought and the messages before it. Earlier thoughts may be left out. */
function sign(history, thinking) {
  const visible = history.filter((block) => block.kind !== "thinking");
  return digest([visible.map(({ role, text, callId }) => [role, text.trim(), callId]), thinking]);
}

function toBlock(role, part) {
  if (part.type === "tool_use") return callBlock(part);
  if (part.type === "tool_result") return resultBlock(part.tool_use_id, part.content);
  if (part.type === "thinking") return { kind: "thinking", role, text: part.thinking, signature: part.signature };
  return partBlock(role, part);
}

function* streamBlock(block, index) {
  const start = (blank) => ({ type: "content_block_start", index, content_block: { ...block, ...blank } });
  const delta = (type, fields) => ({ type: "content_block_delta", index, delta: { type, ...fields } });
  if (block.type === "text") {
    yield start({ text: "" });
    yield delta("text_delta", { text: block.text });
  } else if (block.type === "thinking") {
    yield start({ thinking: "", signature: "" });
    yield delta("thinking_delta", { thinking: block.thinking });
    yield delta("signature_delta", { signature: block.signature });
  } else {
    yield start({ input: {} });
    yield delta("input_json_delta", { partial_json: JSON.stringify(block.input) });
  }
  yield { type: "content_block_stop", index };
}

/** @type {import("./mock.js").Api} */
export const anthropic = {
  name: "anthropic",
  path: /\/messages(\/count_tokens)?$/,
  adjacentResults: true,

  read: (body) => ({
    system: textOf(body.system),
    blocks: body.messages.flatMap(({ role, content }) => partsOf(content).map((part) => toBlock(role, part))),
  }),

  purpose({ path, headers, system, tools }) {
    if (path.endsWith("/count_tokens")) return "count";
    const hint = headers["x-claude-code-request-class"];
    if (hint === "compaction") return "summarizer";
    if (hint === "subagent") return "subagent";
    if (hint && hint !== "main") return !tools.length && /\btitle\b/i.test(system) ? "title" : "other";
    return tools.some((tool) => tool.name !== "StructuredOutput") ? "main" : "summarizer";
  },

  findFault({ body, blocks }) {
    if (!body.messages.length) return "messages: at least one message is required";
    if (blocks.some(({ kind, text }) => kind === "text" && !text.trim())) {
      return "messages: text content blocks must be non-empty";
    }
    const empty = body.messages.findIndex(({ role, content }) => role !== "system" && !content.length);
    if (empty >= 0) return `messages.${empty}: all messages must have non-empty content`;
    const isForged = ({ kind, text, signature }, index) =>
      kind === "thinking" && signature !== sign(blocks.slice(0, index), text);
    if (blocks.some(isForged)) return "messages: Invalid `signature` in `thinking` block";
  },

  wording: {
    unanswered: (id) => `\`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${id}`,
    orphan: (id) => `unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${id}`,
    repeatedCall: (id) => `\`tool_use\` ids must be unique: ${id}`,
    repeatedResult: (id) => `each tool_use must have a single result. Found multiple \`tool_result\` blocks: ${id}`,
    overflow: (tokens, window) => `prompt is too long: ${tokens} tokens > ${window} maximum`,
  },

  error: ({ type = "invalid_request_error", message }) => ({ type: "error", error: { type, message } }),

  answer({ body, blocks, usage }, { thinking, text, calls }) {
    const content = calls.map((call) => ({ type: "tool_use", ...call }));
    if (text !== undefined) content.unshift({ type: "text", text });
    if (thinking !== undefined) content.unshift({ type: "thinking", thinking, signature: sign(blocks, thinking) });
    const quarter = Math.floor(usage.input / 4);
    return {
      id: newId("msg"),
      type: "message",
      role: "assistant",
      model: body.model,
      content,
      stop_reason: calls.length ? "tool_use" : "end_turn",
      stop_sequence: null,
      usage: {
        input_tokens: usage.input - 3 * quarter,
        cache_creation_input_tokens: quarter,
        cache_read_input_tokens: 2 * quarter,
        output_tokens: usage.output,
      },
    };
  },

  *stream(message) {
    const { content, stop_reason, usage } = message;
    const opening = { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } };
    yield { type: "message_start", message: opening };
    for (const [index, block] of content.entries()) yield* streamBlock(block, index);
    yield { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage };
    yield { type: "message_stop" };
  },
};
