// The status-bar item.
import * as vscode from "vscode";
import type { Notifications } from "./protocol";
import type { Server } from "./server";
import { escapeMarkdown, inert } from "./text";

type Reading = Notifications["keepsake/occupancy"];
type Work = Notifications["keepsake/compaction"] & { since: number };

const WARNING = new vscode.ThemeColor("statusBarItem.warningBackground");
const ERROR = new vscode.ThemeColor("statusBarItem.errorBackground");
const BACKGROUNDS = { ok: undefined, warn: WARNING, high: ERROR };

const CLICK = "keepsake.editor.gauge";
const LINKS = {
  "keepsake.open": "Open",
  "keepsake.editor.map": "Context map",
  "keepsake.preview": "Preview compaction",
};

export class Gauge {
  private readonly item = vscode.window.createStatusBarItem("keepsake.gauge", vscode.StatusBarAlignment.Right, 100);
  /** The session on show is the last: a primary one moves there. */
  private readings: Reading[] = [];
  private readonly work = new Map<string, Work>();
  private tick?: NodeJS.Timeout;
  private readonly click = vscode.commands.registerCommand(CLICK, async (session: string) => {
    // A picker gives the focus back, and a focused gauge shows its tooltip on top of the result's notification.
    await vscode.commands.executeCommand("workbench.action.focusActiveEditorGroup");
    await vscode.commands.executeCommand("keepsake.actions", { session });
  });

  constructor(private readonly server: Server) {
    this.item.name = "keepsake: context";
    server.on("keepsake/occupancy", (reading) => {
      const index = this.readings.findIndex(({ session }) => session === reading.session);
      if (index >= 0) this.readings.splice(index, 1);
      this.readings.splice(reading.primary ? this.readings.length : Math.max(index, 0), 0, reading);
      this.draw();
    });
    server.on("keepsake/sessionGone", ({ session }) => {
      this.readings = this.readings.filter((reading) => reading.session !== session);
      this.work.delete(session);
      this.draw();
    });
    server.on("keepsake/compaction", (work) => {
      this.work.set(work.session, { ...work, since: Date.now() });
      this.draw();
    });
    server.onDidChangeState((state) => {
      if (state !== "running") {
        this.readings = [];
        this.work.clear();
      }
      this.draw();
    });
  }

  dispose(): void {
    clearTimeout(this.tick);
    this.click.dispose();
    this.item.dispose();
  }

  private draw(): void {
    clearTimeout(this.tick);
    const reading = this.readings.at(-1);
    if (this.server.state === "stopped") this.drawStopped();
    else if (reading) this.drawReading(reading);
    else return this.item.hide();
    this.item.show();
  }

  private drawStopped(): void {
    this.item.text = "$(error) keepsake stopped";
    this.item.tooltip = "The keepsake server is not running. Click to start it again.";
    this.item.accessibilityInformation = { label: this.item.tooltip, role: "button" };
    this.item.backgroundColor = ERROR;
    this.item.command = "keepsake.editor.restart";
  }

  private drawReading(reading: Reading): void {
    const { session, occupancy, gauge } = reading;
    this.item.text = this.text(reading);
    this.item.tooltip = tooltip(reading, this.readings.slice(0, -1).reverse());
    this.item.accessibilityInformation = { label: `Context of ${gauge.name}: ${gauge.text}`, role: "button" };
    this.item.backgroundColor = BACKGROUNDS[occupancy.level ?? "ok"];
    this.item.command = { title: "Actions", command: CLICK, arguments: [session] };
  }

  private text({ session, gauge }: Reading): string {
    const work = this.work.get(session);
    switch (work?.compaction.phase) {
      case "running":
        this.tick = setTimeout(() => this.draw(), 1000);
        return `$(loading~spin) ${inert(work.label)} ${Math.round((Date.now() - work.since) / 1000)}s`;
      case "queued":
      case "awaitingResume":
        return `$(clock) ${inert(`${gauge.text} · ${work.label}`)}`;
      default:
        return `$(pie-chart) ${inert(gauge.text)}`;
    }
  }
}

function tooltip({ session, gauge }: Reading, others: Reading[]): vscode.MarkdownString {
  const lines = (texts: string[]) => texts.map(escapeMarkdown).join("  \n");
  const target = encodeURIComponent(JSON.stringify([{ session }]))
    .replace(/\(/g, "%28")
    .replace(/\)/g, "%29");
  const links = Object.entries(LINKS).map(([command, title]) => `[${title}](command:${command}?${target})`);
  const blocks = [
    `**${escapeMarkdown(gauge.name.trim())}**`,
    escapeMarkdown(`${gauge.bar} ${gauge.text}`),
    lines(gauge.details),
    others.length ? `---\n\n${lines(others.map(({ gauge }) => `${gauge.text} · ${gauge.name}`))}` : "",
    "---",
    links.join(" · "),
  ];
  const markdown = new vscode.MarkdownString(blocks.join("\n\n"));
  markdown.isTrusted = { enabledCommands: Object.keys(LINKS) };
  return markdown;
}
