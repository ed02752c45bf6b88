// Checks that all three APIs share. Each API words its own refusal.

/** @param {unknown} value @returns {boolean} */
export function hasLoneSurrogate(value) {
  if (typeof value === "string") return !value.isWellFormed();
  return typeof value === "object" && value !== null && Object.values(value).some(hasLoneSurrogate);
}

/**
 * The first call or result that is not one of exactly one pair.
 * @param {import("./request.js").Block[]} blocks
 * @param {boolean} adjacent Whether results must directly follow the message that made the calls.
 * @returns {{fault: "unanswered" | "orphan" | "repeatedCall" | "repeatedResult", callId: string} | undefined}
 */
export function findUnpaired(blocks, adjacent) {
  const called = new Set();
  const waiting = new Set();
  const unanswered = () => ({ fault: "unanswered", callId: [...waiting][0] });
  for (const [index, { kind, role, callId }] of blocks.entries()) {
    if (kind === "result") {
      if (!waiting.delete(callId)) return { fault: called.has(callId) ? "repeatedResult" : "orphan", callId };
      continue;
    }
    const continuesReply = role === "assistant" && blocks[index - 1]?.role === "assistant";
    if (adjacent && waiting.size && !continuesReply) return unanswered();
    if (kind === "call") {
      if (called.has(callId)) return { fault: "repeatedCall", callId };
      called.add(callId);
      waiting.add(callId);
    }
  }
  return waiting.size ? unanswered() : undefined;
}
