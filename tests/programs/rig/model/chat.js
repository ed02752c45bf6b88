// The OpenAI chat completions API.
import { callBlock, inputText, newId, openAiError, partBlock, partsOf, resultBlock } from "./request.js";

function toBlocks({ role, content, reasoning_content, tool_calls, tool_call_id }) {
  if (role === "tool") return resultBlock(tool_call_id, content);
  return [
    ...(reasoning_content ? [{ kind: "thinking", role, text: reasoning_content }] : []),
    ...partsOf(content || null).map((part) => partBlock(role, part)),
    ...(tool_calls ?? []).map(({ id, function: tool }) => callBlock({ id, name: tool.name, input: tool.arguments })),
  ];
}

/** @type {import("./mock.js").Api} */
export const chat = {
  name: "chat",
  path: /\/chat\/completions$/,
  adjacentResults: true,

  read: (body) => ({ system: "", blocks: body.messages.flatMap(toBlocks) }),

  purpose({ headers, tools, blocks }) {
    if (tools.length) return headers["x-parent-session-id"] ? "subagent" : "main";
    const opening = blocks[0]?.text.slice(0, 200) ?? "";
    // Aider has no tools, so its turns are known by their system prompt.
    if (opening.startsWith("Act as an expert")) return "main";
    if (opening.includes("title generator")) return "title";
    return opening.includes("commit messages") ? "other" : "summarizer";
  },

  findFault: ({ body }) => (body.messages.length ? undefined : "Invalid 'messages': empty array."),

  wording: {
    unanswered: (id) => `An assistant message with 'tool_calls' must be followed by tool messages. Unanswered: ${id}`,
    orphan: (id) => `Messages with role 'tool' must be a response to a preceding message with 'tool_calls': ${id}`,
    repeatedCall: (id) => `Duplicate value for 'tool_calls.id' of '${id}'.`,
    repeatedResult: (id) => `Duplicate value for 'tool_call_id' of '${id}'.`,
    overflow: (tokens, window) =>
      `This model's maximum context length is ${window} tokens. However, your messages resulted in ${tokens} tokens. ` +
      "Please reduce the length of the messages.",
  },

  error: openAiError,

  answer({ body, usage }, { thinking, text = null, calls }) {
    const message = { role: "assistant", content: text, reasoning_content: thinking };
    if (calls.length) {
      message.tool_calls = calls.map((call, index) => ({
        index,
        id: call.id,
        type: "function",
        function: { name: call.name, arguments: inputText(call) },
      }));
    }
    return {
      id: newId("chatcmpl"),
      object: "chat.completion",
      created: Math.floor(Date.now() / 1000),
      model: body.model,
      choices: [{ index: 0, message, finish_reason: calls.length ? "tool_calls" : "stop" }],
      usage: {
        prompt_tokens: usage.input,
        prompt_tokens_details: { cached_tokens: Math.floor(usage.input / 2) },
        completion_tokens: usage.output,
        total_tokens: usage.input + usage.output,
      },
    };
  },

  *stream({ choices: [{ message, finish_reason }], usage, ...completion }) {
    const chunk = { ...completion, object: "chat.completion.chunk" };
    yield { ...chunk, choices: [{ index: 0, delta: message, finish_reason: null }] };
    yield { ...chunk, choices: [{ index: 0, delta: {}, finish_reason }], usage };
    yield "[DONE]";
  },
};
