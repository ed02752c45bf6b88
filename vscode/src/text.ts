// Any string from the server may quote a transcript. These keep it as text where VS Code would interpret it.

/** For labels and notifications, which turn `$(name)` into an icon and `[text](target)` into a link. */
export function inert(text: string): string {
  return text.replace(/([$\]])\(/g, "$1\u200b(");
}

/** For Markdown. VS Code's own `appendText` still lets a bare address become a link. */
export function escapeMarkdown(text: string): string {
  return text.replace(/[!-/:-@[-`{-~]/g, "\\$&");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
