import { delimiter } from "node:path";
import * as vscode from "vscode";
import { registerDocuments } from "./documents";
import { Gauge } from "./gauge";
import { ContextMap } from "./map";
import { Server } from "./server";
import { registerTree } from "./tree";

let running: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const server = (running = new Server(context));
  const map = new ContextMap(server, context.extensionUri);
  const changed = new vscode.EventEmitter<void>();
  server.on("keepsake/treeChanged", () => changed.fire());
  const { registerCommand, executeCommand } = vscode.commands;
  context.subscriptions.push(
    server.onDidChangeState(() => changed.fire()),
    changed.event(() => map.refresh()),
    new Gauge(server),
    registerDocuments(server),
    registerTree(server, changed.event),
    registerCommand("keepsake.editor.map", map.show.bind(map)),
    registerCommand("keepsake.editor.restart", () => server.restart()),
    registerCommand("keepsake.editor.log", () => server.log.show()),
    registerCommand("keepsake.editor.walkthrough", async () => {
      // VS Code loads extensions' walkthroughs only when its welcome page first opens, too late to show one of them.
      await executeCommand("workbench.action.openWalkthrough");
      await executeCommand("workbench.action.closeActiveEditor");
      await executeCommand("workbench.action.openWalkthrough", `${context.extension.id}#start`);
    }),
  );
  // Messages and digests name `keepsake` commands, and the extension may hold the only copy. It goes last on the PATH.
  const terminals = context.environmentVariableCollection;
  terminals.description = "Adds the `keepsake` command";
  terminals.append("PATH", delimiter + context.asAbsolutePath("bin"), {
    applyAtShellIntegration: true,
    applyAtProcessCreation: true,
  });
  // The server's commands exist once it has started, and one of them may be why VS Code activated us.
  await server.restart();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
