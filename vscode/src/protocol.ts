// The server's own messages, as docs/protocol.md describes them.
import type { Command, Range } from "vscode-languageclient";

export type Level = "ok" | "warn" | "high";

export interface Occupancy {
  tokens?: number;
  basis: "measured" | "estimated";
  window?: number;
  compactsAt?: number;
  percent?: number;
  level?: Level;
}

export interface Gauge {
  text: string;
  bar: string;
  name: string;
  details: string[];
}

export interface Compaction {
  number?: number;
  by: "keepsake" | "agent";
  phase: "queued" | "running" | "awaitingResume" | "done" | "skipped" | "cancelled" | "failed";
}

export interface Node {
  id: string;
  kind: "session" | "subagent" | "group" | "pin" | "archive";
  label: string;
  description?: string;
  tooltip?: string;
  level?: Level;
  session: string;
  hasChildren: boolean;
  command?: Command;
  actions: Command[];
}

export interface Share {
  name: string;
  tokens: number;
  items: number;
  label: string;
  largest?: string;
}

export interface Point {
  tokens: number;
  label: string;
  time?: string;
  item?: string;
  compaction?: Compaction;
}

export interface Breakdown {
  session: string;
  occupancy: Occupancy;
  gauge: Gauge;
  byKind: Share[];
  byTool: Share[];
  byFile: Share[];
  timeline: Point[];
}

export type Question =
  | { kind: "pick"; title: string; options: { label: string; description?: string }[]; many?: boolean }
  | { kind: "confirm"; title: string; options: { label: string }[] }
  | { kind: "text"; title: string; placeholder?: string }
  | { kind: "document"; uri: string; range?: Range }
  | { kind: "diff"; title: string; before: string; after: string }
  | { kind: "terminal"; title: string; command: string; cwd?: string };

export interface Notifications {
  "keepsake/occupancy": { session: string; occupancy: Occupancy; gauge: Gauge; primary: boolean };
  "keepsake/sessionGone": { session: string };
  "keepsake/compaction": { session: string; compaction: Compaction; label: string };
  "keepsake/documentChanged": { uri: string };
  "keepsake/treeChanged": object;
}

/** Each request's parameters and answer. */
export interface Requests {
  "keepsake/document": [{ uri: string }, { text: string }];
  "keepsake/sessions": [object, { id: string; uri: string }[]];
  "keepsake/tree": [{ parent?: string }, Node[]];
  "keepsake/breakdown": [{ session?: string }, Breakdown];
  "workspace/executeCommand": [{ command: string; arguments: unknown[] }, unknown];
}
