import * as vscode from "vscode";
import manifest from "../package.json";

const SERVER_PATH = "keepsake.server.path";

interface Settings {
  [name: string]: unknown;
}

/** The binary that the user chose, or else the one inside the extension. */
export function serverPath(context: vscode.ExtensionContext): string {
  const bundled = context.asAbsolutePath(process.platform === "win32" ? "bin/keepsake.exe" : "bin/keepsake");
  return vscode.workspace.getConfiguration().get<string>(SERVER_PATH) || bundled;
}

export function changesServerPath(event: vscode.ConfigurationChangeEvent): boolean {
  return event.affectsConfiguration(SERVER_PATH);
}

/** What the user really set, in the shape of config.toml. A default sent from here would override that file. */
export function chosenSettings(): Settings {
  const settings: Settings = {};
  for (const key of manifest.contributes.configuration.flatMap((section) => Object.keys(section.properties))) {
    // VS Code leaves a workspace's value out when the setting's scope is the machine.
    const values = vscode.workspace.getConfiguration().inspect(key);
    const value = overlay(values?.globalValue, values?.workspaceValue);
    if (key === SERVER_PATH || value === undefined || value === null) continue;
    const path = key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    const tables = path.split(".").slice(1, -1);
    const table = tables.reduce((outer, name) => (outer[name] ??= {}) as Settings, settings);
    table[path.slice(path.lastIndexOf(".") + 1)] = value;
  }
  return settings;
}

/** A workspace's rules add to the user's, as they do in the files. */
function overlay(user: unknown, workspace: unknown): unknown {
  const isTable = (value: unknown): value is object => !!value && typeof value === "object" && !Array.isArray(value);
  return isTable(user) && isTable(workspace) ? { ...user, ...workspace } : (workspace ?? user);
}
