// The context map's page.
import type { Breakdown, Share } from "../protocol";
import { html, place } from "./dom";
import type { Destination, FromMap, ToMap } from "./messages";
import { timeline } from "./timeline";

declare function acquireVsCodeApi(): { postMessage(message: FromMap): void };

const vscode = acquireVsCodeApi();
const main = document.querySelector("main") as HTMLElement;

const ROWS = 8;
/** The lists whose further rows stay in view through a redraw. */
const unfolded = new Set<string>();

type Go = (to: Destination) => void;

addEventListener("message", ({ data }: MessageEvent<ToMap>) => {
  const focused = document.activeElement?.id;
  main.replaceChildren(...("breakdown" in data ? page(data.breakdown) : [html("p", { class: "empty" }, data.problem)]));
  if (focused && document.hasFocus()) document.getElementById(focused)?.focus({ preventScroll: true });
});
vscode.postMessage({ kind: "ready" });

function page(breakdown: Breakdown): HTMLElement[] {
  const { session, gauge, occupancy, byKind, byTool, byFile } = breakdown;
  const go: Go = (to) => vscode.postMessage({ ...to, session });
  const preview = html("button", { class: "action", id: "preview" }, "Preview compaction");
  preview.onclick = () => go({ kind: "preview" });
  return [
    html("h1", {}, gauge.name),
    html("header", {}, html("p", { class: `figure ${occupancy.level ?? ""}` }, gauge.text), preview),
    wholeWindow(breakdown, go),
    html("p", { class: "quiet" }, gauge.details[0] ?? ""),
    html(
      "div",
      { class: "sections" },
      section("By kind", ...shares("kind", byKind, "The window is empty.", go)),
      section("Over time", ...timeline(breakdown, go)),
      section("By tool", ...shares("tool", byTool, "No tool has been called in this window.", go)),
      section("By file", ...shares("file", byFile, "No file has been read or changed in this window.", go)),
    ),
  ];
}

function section(title: string, ...content: HTMLElement[]): HTMLElement {
  return html("section", { "aria-label": title }, html("h2", {}, title), ...content);
}

/** The whole window as one bar. The list by kind is its legend, and its stand-in for the keyboard. */
function wholeWindow({ byKind, occupancy }: Breakdown, go: Go): HTMLElement {
  const used = byKind.reduce((sum, share) => sum + share.tokens, 0);
  const whole = Math.max(occupancy.compactsAt ?? occupancy.window ?? 0, used, 1);
  const parts = byKind.map((share) => {
    const part = html("span", { "data-kind": share.name, title: `${share.name}: ${share.label}` });
    part.onclick = () => share.largest && go({ kind: "item", item: share.largest });
    return place(part, { width: share.tokens / whole });
  });
  return html("div", { class: "window", "aria-hidden": "true" }, ...parts);
}

function shares(by: "kind" | "tool" | "file", list: Share[], empty: string, go: Go): HTMLElement[] {
  if (!list.length) return [html("p", { class: "quiet" }, empty)];
  const most = Math.max(1, ...list.map((share) => share.tokens));
  const rows = list.map(({ name, tokens, items, label, largest }) => {
    const count = items === 1 ? "1 item" : `${items} items. Click to go to the largest.`;
    const row = html(
      largest ? "button" : "div",
      { class: `share ${by}`, id: `${by}:${name}`, title: largest ? `${name}\n${count}` : name },
      html("span", { class: "name" }, html("bdi", {}, name)),
      html("span", { class: "label" }, label),
      place(html("span", { class: "bar", "data-kind": by === "kind" ? name : "tool" }), { width: tokens / most }),
    );
    if (largest) row.onclick = () => go({ kind: "item", item: largest });
    return row;
  });
  if (rows.length <= ROWS + 1) return rows;
  const summary = html("summary", { id: `more:${by}` }, `${rows.length - ROWS} more`);
  const more = html("details", unfolded.has(by) ? { open: "" } : {}, summary, ...rows.slice(ROWS));
  more.ontoggle = () => (more.hasAttribute("open") ? unfolded.add(by) : unfolded.delete(by));
  return [...rows.slice(0, ROWS), more];
}
