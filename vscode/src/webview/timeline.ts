// Occupancy over time. The chart is one slider: arrow keys move along it, and Enter goes to the point.
import type { Breakdown, Point } from "../protocol";
import { html, place, svg } from "./dom";
import type { Destination } from "./messages";

const AXIS = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** The chosen point stays through a redraw. Without one, the chart shows the newest. */
let chosen: number | undefined;

export function timeline({ timeline: points, occupancy }: Breakdown, go: (to: Destination) => void): HTMLElement[] {
  if (points.length < 2) return [html("p", { class: "quiet" }, "The chart starts after the second request.")];
  const last = points.length - 1;
  const peak = points.reduce((most, point) => Math.max(most, point.tokens), 1);
  const limit = occupancy.compactsAt ?? occupancy.window;
  // A limit far above would flatten the curve.
  const ceiling = limit !== undefined && limit < peak * 2.5 ? limit : undefined;
  const top = Math.max(peak, ceiling ?? 0) * 1.04;

  // A compaction is a sheer drop, not a slope.
  const corners = points.flatMap((point, index) =>
    points
      .slice(point.compaction ? Math.max(index - 1, 0) : index, index + 1)
      .map(({ tokens }) => [index, top - tokens]),
  );
  const curve = corners.join(" ");
  const cursor = html("span", { class: "cursor" });
  const caption = html("p", { class: "caption" });
  const rule = (tokens: number, kind: string) =>
    place(html("span", { class: `rule ${kind}` }, html("span", {}, AXIS.format(tokens).replace("K", "k"))), {
      bottom: tokens / top,
    });
  const chart = html(
    "div",
    { class: "chart", id: "chart", role: "slider", tabindex: 0, "aria-label": "Occupancy", "aria-valuemax": last },
    rule(ceiling ?? peak, ceiling ? "limit" : ""),
    rule((ceiling ?? peak) / 2, ""),
    svg(
      "svg",
      { viewBox: `0 0 ${last} ${top}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("polygon", { points: `0,${top} ${curve} ${last},${top}` }),
      svg("polyline", { points: curve }),
    ),
    ...points.flatMap(({ compaction }, index) =>
      compaction ? [place(html("span", { class: "compaction" }), { left: index / last })] : [],
    ),
    cursor,
  );

  const current = () => Math.min(chosen ?? last, last);
  const drawCursor = () => {
    const point = points[current()] as Point;
    place(cursor, { left: current() / last, bottom: point.tokens / top });
    const label = point.time ? `${TIME.format(new Date(point.time))} · ${point.label}` : point.label;
    caption.textContent = label;
    chart.setAttribute("aria-valuenow", String(current()));
    chart.setAttribute("aria-valuetext", label);
  };
  const choose = (index: number) => {
    chosen = index < last ? Math.max(index, 0) : undefined;
    drawCursor();
  };
  const open = () => {
    const { compaction, item } = points[current()] as Point;
    if (compaction?.number) go({ kind: "compaction", number: compaction.number });
    else if (item) go({ kind: "item", item });
  };
  chart.onpointermove = ({ clientX }) => {
    const { left, width } = chart.getBoundingClientRect();
    choose(Math.round(((clientX - left) / width) * last));
  };
  chart.onclick = open;
  chart.onkeydown = (event) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -last, End: last };
    if (event.key === "Enter") open();
    else if (event.key in steps) choose(current() + steps[event.key as keyof typeof steps]);
    else return;
    event.preventDefault();
  };
  drawCursor();
  return [chart, caption];
}
