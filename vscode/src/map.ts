// The context map's panel. What it draws is in webview/.
import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Server } from "./server";
import { messageOf } from "./text";
import type { FromMap, ToMap } from "./webview/messages";

export class ContextMap {
  private panel?: vscode.WebviewPanel;
  /** Without one, the map follows the primary session. */
  private session?: string;
  private requests = 0;

  constructor(
    private readonly server: Server,
    private readonly extension: vscode.Uri,
  ) {}

  /** An editor's button passes its document, and the tree and the gauge a session. */
  async show(target?: vscode.Uri | { session?: string }): Promise<void> {
    if (target instanceof vscode.Uri) {
      const sessions = await this.server.request("keepsake/sessions", {});
      this.session = sessions.find(({ uri }) => uri === target.toString())?.id;
    } else {
      this.session = target?.session;
    }
    if (this.panel) this.panel.reveal();
    else this.panel = this.create();
    await this.refresh();
  }

  async refresh(): Promise<void> {
    if (!this.panel?.visible) return;
    const request = ++this.requests;
    const message: ToMap = await this.server.request("keepsake/breakdown", { session: this.session }).then(
      (breakdown) => ({ breakdown }),
      (error) => ({ problem: messageOf(error) }),
    );
    if (request === this.requests) await this.panel?.webview.postMessage(message);
  }

  private create(): vscode.WebviewPanel {
    const column = vscode.window.activeTextEditor ? vscode.ViewColumn.Beside : vscode.ViewColumn.Active;
    const panel = vscode.window.createWebviewPanel("keepsake.map", "Context map", column, {
      enableScripts: true,
      enableForms: false,
      localResourceRoots: [this.file("dist")],
    });
    panel.iconPath = this.file("media/file.svg");
    panel.webview.html = this.page(panel.webview);
    panel.webview.onDidReceiveMessage((message: FromMap) => this.receive(message));
    panel.onDidDispose(() => (this.panel = undefined));
    return panel;
  }

  private receive(message: FromMap): Thenable<unknown> {
    if (message.kind === "ready") return this.refresh();
    const { session } = message;
    switch (message.kind) {
      case "item":
        return vscode.commands.executeCommand("keepsake.reveal", { session, items: [message.item] });
      case "compaction":
        return vscode.commands.executeCommand("keepsake.show", { session, number: message.number });
      case "preview":
        return vscode.commands.executeCommand("keepsake.preview", { session });
    }
  }

  private file(path: string): vscode.Uri {
    return vscode.Uri.joinPath(this.extension, path);
  }

  private page(webview: vscode.Webview): string {
    const address = (name: string) => webview.asWebviewUri(this.file(`dist/${name}`)).toString();
    const nonce = randomUUID();
    const policy = `default-src 'none'; base-uri 'none'; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}'`;
    return `<!doctype html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta http-equiv="Content-Security-Policy" content="${policy}">
          <title>Context map</title>
          <link rel="stylesheet" nonce="${nonce}" href="${address("map.css")}">
        </head>
        <body><main></main><script nonce="${nonce}" src="${address("map.js")}"></script></body>
      </html>`;
  }
}
