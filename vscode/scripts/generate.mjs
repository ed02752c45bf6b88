// Writes the server's commands and settings into package.json. With --check, fails if they are stale instead.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createMessageConnection } from "vscode-jsonrpc/node";
import { settingsFrom } from "./settings.mjs";

/** Commands that are also buttons. @type {Record<string, string | undefined>} */
const ICONS = { "keepsake.preview": "$(diff)", "keepsake.apply": "$(check)", "keepsake.history": "$(history)" };

/** @typedef {{command: string, title: string}} Command */

/** Asks the binary for its commands, in a home with no sessions. */
async function serverCommands() {
  const home = mkdtempSync(join(tmpdir(), "keepsake-"));
  const binary = resolve(process.env.KEEPSAKE_BIN ?? "../target/debug/keepsake");
  const server = spawn(binary, ["lsp"], { cwd: home, env: { HOME: home, KEEPSAKE_HOME: home } });
  const connection = createMessageConnection(server.stdout, server.stdin);
  connection.listen();
  /** @type {{capabilities: {experimental: {keepsake: {commands: Command[]}}}}} */
  const { capabilities } = await connection.sendRequest("initialize", {
    processId: null,
    rootUri: null,
    capabilities: {},
    initializationOptions: { client: "vscode" },
  });
  server.kill();
  await once(server, "exit");
  rmSync(home, { recursive: true });
  return capabilities.experimental.keepsake.commands.map(({ command, title }) => ({
    command,
    title,
    category: "keepsake",
    icon: ICONS[command],
    enablement: "keepsake.server == running",
  }));
}

/** @type {(text: string) => unknown} */
const parse = JSON.parse;

const before = readFileSync("package.json", "utf8");
const manifest = /** @type {{contributes: {commands: Command[], configuration: object[]}}} */ (parse(before));
const schema = /** @type {import("./settings.mjs").Schema} */ (
  parse(readFileSync("../docs/keepsake.schema.json", "utf8"))
);

// The commands under `keepsake.editor` and the first section of settings are the extension's own.
const { contributes } = manifest;
const own = contributes.commands.filter(({ command }) => command.startsWith("keepsake.editor."));
contributes.commands = [...own, ...(await serverCommands())];
contributes.configuration = [...contributes.configuration.slice(0, 1), settingsFrom(schema)];

const after = `${JSON.stringify(manifest, null, 2)}\n`;
if (!process.argv.includes("--check")) writeFileSync("package.json", after);
else if (after !== before) {
  console.error("vscode/package.json is stale. Run `npm run --prefix vscode generate`.");
  process.exitCode = 1;
}
