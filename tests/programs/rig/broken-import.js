import { chmodSync } from "node:fs";
import { program } from "./programs.js";

/**
 * Makes the next `opencode import` store only its first three messages, as the real one does if it is killed there.
 * @param {import("./home.js").Home} home
 * @param {{withKeepsake: boolean}} options Whether the process that started it is killed too.
 */
export function breakNextImport(home, { withKeepsake }) {
  const cut = `const file = process.argv[1], whole = JSON.parse(fs.readFileSync(file));
    fs.writeFileSync(file, JSON.stringify({ ...whole, messages: whole.messages.slice(0, 3) }))`;
  const script = `#!/bin/sh
    ln -sf ${program("opencode")} ${home.bin}/opencode
    node --eval '${cut}' "$2" && opencode "$@" && kill -KILL ${withKeepsake ? "$PPID" : ""} $$`;
  const path = home.write("~/broken-import", script);
  chmodSync(path, 0o755);
  home.link("opencode", path);
}
