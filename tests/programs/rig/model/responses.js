// The OpenAI Responses API.
import {
  callBlock,
  digest,
  inputText,
  newId,
  openAiError,
  partBlock,
  partsOf,
  resultBlock,
  textOf,
} from "./request.js";

function toBlocks(item) {
  switch (item.type ?? "message") {
    case "message":
      return partsOf(item.content).map((part) => partBlock(item.role, part));
    case "function_call":
    case "custom_tool_call":
      return callBlock({ id: item.call_id, name: item.name, input: item.arguments ?? item.input });
    case "function_call_output":
    case "custom_tool_call_output":
      return resultBlock(item.call_id, item.output);
    case "reasoning":
      return { kind: "thinking", role: "assistant", text: textOf(item.summary), signature: item.encrypted_content };
    case "additional_tools":
      return { kind: "tools", role: "system", text: JSON.stringify(item.tools) };
    default:
      return partBlock("system", item);
  }
}

function callItem(call) {
  const item = { call_id: call.id, name: call.name, namespace: call.namespace };
  return typeof call.input === "string"
    ? { ...item, type: "custom_tool_call", id: newId("ctc"), input: call.input }
    : { ...item, type: "function_call", id: newId("fc"), arguments: inputText(call) };
}

/** @type {import("./mock.js").Api} */
export const responses = {
  name: "responses",
  path: /\/responses$/,
  adjacentResults: false,

  read: ({ instructions = "", input }) => ({
    system: instructions,
    blocks: typeof input === "string" ? toBlocks({ role: "user", content: input }) : input.flatMap(toBlocks),
  }),

  purpose({ headers, body, blocks }) {
    const kind = JSON.parse(headers["x-codex-turn-metadata"] ?? "{}").request_kind;
    const schema = body.text?.format?.schema;
    if (schema?.properties?.title && /\btitle\b/i.test(blocks.at(-1).text)) return "title";
    if (schema || !kind || kind === "compaction") return "summarizer";
    if (headers["x-openai-subagent"]) return "subagent";
    return kind === "turn" ? "main" : "other";
  },

  findFault({ body, blocks }) {
    const ids = Array.from(body.input, (item) => item.id).filter(Boolean);
    const repeated = ids.find((id, index) => ids.indexOf(id) !== index);
    if (repeated) return `Duplicate item found with id ${repeated}.`;
    // Unlike a Claude signature, encrypted reasoning is not known to depend on the history before it.
    if (blocks.some(({ kind, text, signature }) => kind === "thinking" && signature !== digest(text))) {
      return "The encrypted content could not be verified.";
    }
  },

  wording: {
    unanswered: (id) => `No tool output found for function call ${id}.`,
    orphan: (id) => `No tool call found for function call output with call_id ${id}.`,
    repeatedCall: (id) => `Duplicate function call with call_id ${id}.`,
    repeatedResult: (id) => `Duplicate function call output with call_id ${id}.`,
    overflow: () => "Your input exceeds the context window of this model. Please adjust your input and try again.",
  },

  error: openAiError,

  // A stream reports an overflow as an event, and that is the form which Codex acts on.
  streamedOverflow: ({ code, message }) => [
    { type: "response.failed", response: { id: newId("resp"), status: "failed", error: { code, message } } },
  ],

  answer({ body, usage }, { thinking, text, calls }) {
    const output = calls.map(callItem);
    if (text !== undefined) {
      output.unshift({
        type: "message",
        id: newId("msg"),
        role: "assistant",
        content: [{ type: "output_text", text }],
      });
    }
    if (thinking !== undefined) {
      const summary = [{ type: "summary_text", text: thinking }];
      output.unshift({ type: "reasoning", id: newId("rs"), summary, encrypted_content: digest(thinking) });
    }
    return {
      id: newId("resp"),
      object: "response",
      status: "completed",
      model: body.model,
      output,
      usage: {
        input_tokens: usage.input,
        input_tokens_details: { cached_tokens: Math.floor(usage.input / 2) },
        output_tokens: usage.output,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: usage.input + usage.output,
      },
    };
  },

  *stream(response) {
    yield { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } };
    for (const [output_index, item] of response.output.entries()) {
      yield { type: "response.output_item.done", output_index, item };
    }
    yield { type: "response.completed", response };
  },
};
