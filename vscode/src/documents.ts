// The server's documents, as a read-only file system. A content provider would resend the whole text on each change.
import * as vscode from "vscode";
import { pickCommand } from "./ask";
import { SCHEME } from "./client";
import type { Server } from "./server";
import { inert, messageOf } from "./text";

export function registerDocuments(server: Server): vscode.Disposable {
  const changes = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  const refresh = (uri: vscode.Uri) => changes.fire([{ type: vscode.FileChangeType.Changed, uri }]);
  const refuse = (uri: vscode.Uri) => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  let version = Date.now();

  const files: vscode.FileSystemProvider = {
    onDidChangeFile: changes.event,
    watch: () => vscode.Disposable.from(),
    // VS Code reads a file again only if its time has changed, and only the server knows whether the text has.
    stat: ({ path }) => ({
      type: path.endsWith(".keepsake") ? vscode.FileType.File : vscode.FileType.Directory,
      ctime: 0,
      mtime: version++,
      size: 0,
    }),
    readDirectory: () => [],
    readFile: async (uri) => {
      try {
        return Buffer.from((await server.request("keepsake/document", { uri: uri.toString() })).text);
      } catch (error) {
        throw vscode.FileSystemError.Unavailable(inert(messageOf(error)));
      }
    },
    createDirectory: refuse,
    writeFile: refuse,
    delete: refuse,
    rename: refuse,
  };

  server.on("keepsake/documentChanged", ({ uri }) => refresh(vscode.Uri.parse(uri)));
  server.on("keepsake/compaction", ({ compaction }) => {
    if (compaction.by === "keepsake" && compaction.phase === "running") closePreview();
  });
  const readOnly = new vscode.MarkdownString("A session cannot be edited. Right-click an item to pin or drop it.");
  return vscode.Disposable.from(
    vscode.workspace.registerFileSystemProvider(SCHEME, files, { isCaseSensitive: true, isReadonly: readOnly }),
    vscode.commands.registerTextEditorCommand("keepsake.editor.codeActions", (editor) => void pickCodeAction(editor)),
    server.onDidChangeState((state) => {
      if (state !== "running") return;
      for (const { uri } of vscode.workspace.textDocuments) if (uri.scheme === SCHEME) refresh(uri);
    }),
  );
}

/** A preview is spent once the user applies it, which is when a compaction starts while they look at it. */
function closePreview(): void {
  const tab = vscode.window.tabGroups.activeTabGroup.activeTab;
  const isPreview = tab?.input instanceof vscode.TabInputTextDiff && tab.input.modified.scheme === SCHEME;
  if (isPreview) void vscode.window.tabGroups.close(tab);
}

/** VS Code turns its own menu of code actions off in a read-only editor. */
async function pickCodeAction({ document, selection }: vscode.TextEditor): Promise<void> {
  const actions = await vscode.commands.executeCommand<vscode.CodeAction[]>(
    "vscode.executeCodeActionProvider",
    document.uri,
    selection,
  );
  const commands = actions.flatMap(({ title, command }) =>
    command?.command.startsWith("keepsake.") ? [{ ...command, title }] : [],
  );
  if (commands.length) await pickCommand("Actions", commands);
  else vscode.window.setStatusBarMessage("keepsake has no actions here.", 3000);
}
