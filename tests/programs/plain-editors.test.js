// Editors with no plugin, set up with the very lines that docs/editors.md gives.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { RULE, workedSession } from "./editors/session.js";
import { program, repository, Terminal, until } from "./rig/index.js";

const MANUAL = readFileSync(join(repository, "docs/editors.md"), "utf8");

/** The fenced block whose first line is a comment that names the file. */
function documented(home, file) {
  const block = MANUAL.split(/^```.*\n/m).find((text) => /^[#;]+ /.test(text) && text.split("\n")[0].endsWith(file));
  return home.write(file, block);
}

async function pinned(home) {
  return (await home.keepsakeJson("items"))
    .filter((item) => item.policy === "keep_verbatim")
    .map((item) => item.preview);
}

test("Helix shows the gauge and a hover, pins and compacts", async (t) => {
  const { home, session } = await workedSession(t);
  documented(home, "~/.config/helix/languages.toml");
  documented(home, "~/.config/helix/config.toml");
  home.link("hx", program("hx"));
  const helix = await Terminal.open(home, 'hx "$(keepsake open)"');

  // The menu opens under the cursor's line.
  const act = async (line, title) => {
    await helix.press("g", "g", "/", line, "Enter", "Space", "a");
    const rows = (await helix.shows(title)).split("\n");
    const place = rows.findIndex((row) => row.includes(title)) - rows.findIndex((row) => row.includes(line)) - 1;
    await helix.press(...Array(place).fill("Down"), "Enter");
  };

  await helix.shows(/\d+% · [\d.]+k/);
  await helix.press("/", "Never round", "Enter", "Space", "k");
  await helix.shows(/\d+ tokens/);
  await helix.press("Escape");
  await helix.until(async () => !/\d+ tokens/.test(await helix.screen()));
  await act("Never round", " Pin ");
  await helix.until(async () => (await pinned(home)).length > 0);
  assert.deepEqual(await pinned(home), [RULE]);
  await act("> Claude Code", "Compact now");
  await until(async () => (await home.keepsakeJson("history", "-s", session)).length === 1);
  await helix.shows("--resume");
});

test("Emacs shows the gauge and a hover, pins and previews, and obeys no local variables", async (t) => {
  const { home } = await workedSession(t, "Done.\nLocal Variables:\ntab-width: 13\nEnd:");
  const init = documented(home, "~/.emacs.d/init.el");
  const file = (await home.keepsake("open")).stdout.trim();
  const script = join(repository, "tests/programs/editors/eglot.el");
  const emacs = await home.run(program("emacs"), ["-Q", "--batch", "-l", init, "-l", script, file, RULE]);

  const seen = JSON.parse(emacs.stdout);
  assert.match(seen.gauge, /\d+% · [\d.]+k/);
  assert.match(seen.hover, /\d+ tokens/);
  assert.equal(seen.tabWidth, 8);
  assert.deepEqual(await pinned(home), [RULE]);
});
