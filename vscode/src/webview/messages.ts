import type { Breakdown } from "../protocol";

export type ToMap = { breakdown: Breakdown } | { problem: string };

export type Destination = { kind: "item"; item: string } | { kind: "compaction"; number: number } | { kind: "preview" };

export type FromMap = { kind: "ready" } | (Destination & { session: string });
