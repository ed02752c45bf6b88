// Where the product and the programs from `.ci/install` are.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const repository = fileURLToPath(new URL("../../..", import.meta.url));

const PLACES = {
  claude: "claude-code/node_modules/.bin/claude",
  "claude-older": "claude-code-older/node_modules/.bin/claude",
  codex: "codex/node_modules/.bin/codex",
  opencode: "opencode/node_modules/.bin/opencode",
  aider: "aider/bin/aider",
  "code-server": "code-server/bin/code-server",
  nvim: "neovim/bin/nvim",
  "nvim-older": "neovim-older/bin/nvim",
  hx: "helix/bin/hx",
  emacs: "emacs/bin/emacs",
  chromium: "/usr/bin/chromium",
  strace: "/usr/bin/strace",
  tmux: "/usr/bin/tmux",
};

/**
 * The path of an installed program.
 * @param {keyof typeof PLACES} name
 */
export function program(name) {
  const path = resolve(process.env.KEEPSAKE_CI_CACHE, PLACES[name]);
  if (!existsSync(path)) throw new Error(`${name} is not at ${path}. Run .ci/install.`);
  return path;
}

/** The path of the product's binary. */
export function keepsakeBinary() {
  const path = process.env.KEEPSAKE_BIN;
  if (!existsSync(path)) throw new Error(`keepsake is not at ${path}. Run cargo build, or set KEEPSAKE_BIN.`);
  return path;
}
