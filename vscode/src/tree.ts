// The sidebar: sessions, with their sub-agents, pins and archives.
import * as vscode from "vscode";
import { pickCommand } from "./ask";
import type { Node } from "./protocol";
import type { Server } from "./server";

const LABEL_CHARACTERS = 21;
const ICONS = { session: "comment-discussion", subagent: "hubot", group: undefined, pin: "pinned", archive: "archive" };
const COLOURS = {
  ok: undefined,
  warn: new vscode.ThemeColor("list.warningForeground"),
  high: new vscode.ThemeColor("list.errorForeground"),
};

export function registerTree(server: Server, onDidChange: vscode.Event<void>): vscode.Disposable {
  let first: string | undefined;
  const treeDataProvider: vscode.TreeDataProvider<Node> = {
    onDidChangeTreeData: onDidChange,
    getTreeItem: (node) => draw(node, node.id === first || node.kind === "group"),
    getChildren: async (parent) => {
      if (server.state !== "running") return [];
      const nodes = await server.request("keepsake/tree", { parent: parent?.id });
      if (!parent) first = nodes[0]?.id;
      return nodes;
    },
  };
  return vscode.Disposable.from(
    vscode.window.createTreeView("keepsake.sessions", { treeDataProvider }),
    vscode.commands.registerCommand("keepsake.editor.nodeActions", (node: Node) =>
      pickCommand(node.label, node.actions),
    ),
  );
}

/** VS Code cuts a row from its end, so a long label would push the figures out of a sidebar of the usual width. */
function shorten(label: string): string {
  const characters = [...label];
  return characters.length > LABEL_CHARACTERS ? `${characters.slice(0, LABEL_CHARACTERS - 1).join("")}…` : label;
}

function draw(node: Node, expanded: boolean): vscode.TreeItem {
  const { None, Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
  const icon = ICONS[node.kind];
  return {
    // VS Code remembers an empty group as closed, so one that gets its first entry needs a new id to open.
    id: `${node.id} ${node.hasChildren}`,
    label: node.kind === "session" || node.kind === "subagent" ? shorten(node.label) : node.label,
    description: node.description,
    tooltip: node.tooltip,
    command: node.command,
    iconPath: icon && new vscode.ThemeIcon(icon, COLOURS[node.level ?? "ok"]),
    collapsibleState: node.hasChildren ? (expanded ? Expanded : Collapsed) : None,
    contextValue: node.actions.length ? `${node.kind} actions` : node.kind,
  };
}
