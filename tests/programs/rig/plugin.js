import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { keepsakeBinary } from "./programs.js";

/**
 * Copies the Claude Code plugin into a home, and gives the arguments that load it.
 * @param {import("./home.js").Home} home
 * @param {string} [binary] What the plugin runs as keepsake.
 */
export function withPlugin(home, binary = keepsakeBinary()) {
  const folder = home.resolve("~/plugin");
  cpSync(join(import.meta.dirname, "../../../extensions/claude-code"), folder, { recursive: true });
  for (const file of ["hooks/hooks.json", "hooks/register.js"].map((name) => join(folder, name))) {
    writeFileSync(file, readFileSync(file, "utf8").replaceAll("@KEEPSAKE@", binary));
  }
  return ["--plugin-dir", folder];
}
