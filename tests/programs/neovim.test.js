import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Neovim, quoted } from "./editors/neovim.js";
import { RULE, workedSession } from "./editors/session.js";
import { Home, keepsakeBinary, repository, until } from "./rig/index.js";

const drawn = (format) => `vim.api.nvim_eval_statusline(${format}, { maxwidth = 300 }).str`;
const textOf = (buffer) => `table.concat(vim.api.nvim_buf_get_lines(${buffer}, 0, -1, true), "\\n")`;

const GAUGE = drawn(`"%{%v:lua.require'keepsake'.statusline()%}"`);
const BUFFER = textOf(0);
const FLOATS = `vim.iter(vim.api.nvim_list_wins())
  :filter(function(window) return vim.api.nvim_win_get_config(window).relative ~= "" end)
  :map(function(window) return ${textOf("vim.api.nvim_win_get_buf(window)")} end):join("\\n")`;
const HINTS = `vim.inspect(vim.api.nvim_buf_get_extmarks(0, vim.api.nvim_create_namespace("keepsake.hints"), 0, -1, { details = true }))`;
const NOTICES = `vim.inspect(vim.seen.notices)`;

for (const name of ["nvim", "nvim-older"]) {
  test(`${name} steers a session of Claude Code`, async (t) => {
    const { home, model, agent, session } = await workedSession(t, "Done.\nvim: set tabstop=13:");
    const nvim = new Neovim(home, name);
    // Modelines are on for everyone but root, which the rig is.
    await nvim.command("set lines=70 columns=120 modeline");
    const step = (title, body) =>
      t.test(title, async () => {
        await body();
        assert.equal(await nvim.errors(), "");
      });
    const open = async () => {
      await nvim.command("Keepsake open");
      await nvim.shows(BUFFER, /^│ Never round/m);
    };
    const pinned = async () =>
      (await home.keepsakeJson("items", "-s", session))
        .filter((item) => item.policy === "keep_verbatim")
        .map((i) => i.preview);

    await step("the gauge runs with no setup and no document", () => nvim.shows(GAUGE, /▱.* ~?\d+% · [\d.]+k/));

    await step("a title stays text in a statusline and in lualine", async () => {
      const plain = drawn(`"%{%v:lua.require'keepsake'.statusline({'name': v:true})%}"`);
      for (const line of [plain, drawn(`require("keepsake").lualine({ name = true })[1]()`)]) {
        assert.ok(!(await nvim.shows(line, /Fix 100%\{1\+1\}%#Error# .*totals/)).includes("\x1b"));
      }
    });

    await step("the gauge follows :cd", async () => {
      await nvim.command(`cd ${home.tmp}`);
      await nvim.shows(GAUGE, /^$/);
      await nvim.command("cd -");
      await nvim.shows(GAUGE, /\d+%/);
    });

    await step("subcommands are completed from what the server offers", async () => {
      const complete = (line) => nvim.lua(`return table.concat(vim.fn.getcompletion("${line}", "cmdline"), " ")`);
      assert.match(await complete("Keepsake "), /breakdown .*compact .*demo .*history .*pin .*restart/);
      assert.equal(await complete("'<,'>Keepsake unp"), "unpin");
      assert.equal(await complete("Keepsake note un"), "");
      await nvim.command("Keepsake compress");
      assert.match(await nvim.errors(), /no command "compress"/);
    });

    await step("the session buffer is read-only, with hints, and obeys no modeline", async () => {
      await open();
      await nvim.shows(BUFFER, /tabstop=13/);
      await nvim.shows(HINTS, /\dk/);
      await nvim.shows(drawn("vim.wo.winbar"), /Fix 100%\{1\+1\}%#Error# .*\d+% · /);
      await nvim.command("doautocmd BufEnter");
      assert.deepEqual(await nvim.lua("return { vim.bo.modifiable, vim.bo.tabstop }"), [false, 8]);
    });

    await step("the gauge and the buffer move when the transcript grows, and the cursor stays", async () => {
      await nvim.goTo(RULE);
      await agent.resume(session, "Go on.", {
        replies: [{ text: "Nearly full.", usage: { input: 160_000, output: 9 } }],
      });
      await nvim.shows(GAUGE, /160k/);
      await nvim.shows(BUFFER, /^│ Nearly full\./m);
      assert.equal(await nvim.lua("return vim.fn.getline('.')"), `│ ${RULE}`);
    });

    await step("new settings reach the running server", async () => {
      await nvim.lua(`require("keepsake").setup({ settings = { window = 170000 } })`);
      await nvim.shows(`require("keepsake").statusline()`, /^%#KeepsakeHigh#/);
      await nvim.lua(`require("keepsake").setup()`);
    });

    await step("Enter opens a tool's full output", async () => {
      await nvim.goTo("Read tax.py");
      await nvim.type("0<CR>");
      await nvim.shows(BUFFER, /tax_499 = /);
      await open();
    });

    await step("gO lists the turns, and :edit reads the session again", async () => {
      await nvim.type("gO");
      await nvim.shows(BUFFER, /^Never round.*\n {4}Bash/m);
      await nvim.command("lclose | edit");
      await nvim.shows(HINTS, /\dk/);
    });

    await step("hover works in the agent's own file", async () => {
      const { path } = (await home.keepsakeJson("sessions"))[0];
      await nvim.lua(`vim.cmd.split(vim.fn.fnameescape(${quoted(path)}))`);
      await nvim.goTo(`"role":"user","content":"${RULE}`);
      await nvim.type("K");
      await nvim.shows(FLOATS, /\d+ tokens[^]*Never round/);
      await nvim.command("fclose!\nbwipeout");
    });

    await step("pin takes the cursor, a lens, a range, or a pick", async () => {
      await nvim.goTo(RULE);
      await nvim.command("Keepsake pin");
      await nvim.shows(HINTS, /pinned/);
      assert.deepEqual(await pinned(), [RULE]);
      await nvim.shows("vim.inspect(vim.b.keepsake_lenses)", /Unpin/);
      await nvim.type("grx");
      await nvim.pick(/^Unpin/);
      await until(async () => (await pinned()).length === 0);
      await nvim.command(".-1,.+2Keepsake pin");
      await until(async () => (await pinned()).length > 1);
      await nvim.command("%Keepsake unpin");
      await until(async () => (await pinned()).length === 0);
      await nvim.command("new | Keepsake pin");
      await nvim.pick(/Never round/);
      await until(async () => (await pinned()).length === 1);
    });

    await step("a command asks for the text that it lacks", async () => {
      await nvim.command("Keepsake note");
      await nvim.shows("vim.seen.prompt", /./);
      await nvim.lua(`vim.seen.enter("Prices are in cents.")`);
    });

    await step("the breakdown names the files", async () => {
      await nvim.command("Keepsake breakdown");
      await nvim.shows(BUFFER, /\d% +cart\.py/);
    });

    await step("the preview is a diff that follows a mark, and applies nothing", async () => {
      await open();
      await nvim.command("Keepsake preview");
      await nvim.shows("vim.b.keepsake_side", /^After/);
      const sides = "vim.tbl_map(function(n) return vim.wo[vim.fn.win_getid(n)].diff end, { 1, 2 })";
      assert.deepEqual(await nvim.lua(`return ${sides}`), [true, true]);
      const after = await nvim.shows(BUFFER, /Prices are in cents/);
      await nvim.command("wincmd h");
      await nvim.goTo("Read cart.py");
      await nvim.command("Keepsake pin");
      await nvim.command("wincmd l");
      await until(async () => (await nvim.lua(`return ${BUFFER}`)) !== after);
      await nvim.type("q");
      assert.equal(await nvim.lua(`return vim.fn.tabpagenr("$")`), 1);
      assert.deepEqual(await home.keepsakeJson("history", "-s", session), []);
    });

    await step("Compact now runs from a code action, and resumes in a terminal", async () => {
      await open();
      await nvim.type("gra");
      await nvim.pick(/^Compact now/);
      await nvim.shows(FLOATS, /^1 +Resume/m);
      await nvim.command("Keepsake answer 1");
      await nvim.shows("vim.bo.buftype", /terminal/);
      await nvim.shows(BUFFER, /^❯/m);
      const [request] = await model.during(["Resumed."], async () => {
        await nvim.lua(`vim.fn.chansend(vim.bo.channel, "What next?")`);
        await nvim.shows(BUFFER, /What next\?/);
        await nvim.lua(`vim.fn.chansend(vim.bo.channel, "\\r")`);
        await nvim.shows(BUFFER, /Resumed\./);
      });
      const wasSent = [RULE, "cart_250 = compute", "tax_250 = compute"].map((text) => request.text.includes(text));
      assert.deepEqual(wasSent, [true, true, false]);
      await nvim.shows(GAUGE, /· \d\d(\.\d)?k *$/);
    });

    await step("hover shows the summary", async () => {
      await open();
      await nvim.shows(BUFFER, /Resumed\./);
      await nvim.goTo("partial record");
      await nvim.type("K");
      await nvim.shows(FLOATS, /160k → ~?[\d.]+k[^]*partial record/);
    });

    await step("history lists the compaction, and shows it", async () => {
      await nvim.command("Keepsake history");
      await nvim.pick(/160k/);
      await nvim.shows(`vim.api.nvim_buf_get_name(0) .. ${BUFFER}`, /\/archive\/[^]*tax\.py/);
      assert.deepEqual(model.refusals, []);
    });

    await step("a crashed server is reported, and restarts", async () => {
      await nvim.lua(`vim.uv.kill(vim.iter(vim.api.nvim_get_proc_children(vim.fn.getpid())):find(function(pid)
        return vim.api.nvim_get_proc(pid).name == "keepsake" end), "sigkill")`);
      await nvim.shows(NOTICES, /ended with signal 9/);
      await nvim.shows(GAUGE, /^$/);
      await nvim.errors();
      await nvim.command("Keepsake restart");
      await nvim.shows(GAUGE, /\d+%/);
      await nvim.shows("tostring(#vim.lsp.get_clients({ bufnr = 0 }))", /^1$/);
    });
  });

  test(`${name} explains a missing program, and has a demo and help`, async (t) => {
    const home = new Home(t);
    rmSync(join(home.bin, "keepsake"));
    const nvim = new Neovim(home, name);
    await nvim.command("checkhealth keepsake");
    await nvim.shows(BUFFER, /ERROR Cannot find the program "keepsake"[^]*cargo install/);
    assert.equal(await nvim.errors(), "");
    await nvim.command("Keepsake demo");
    assert.match(await nvim.errors(), /Cannot find the program/);
    await assert.rejects(nvim.lua(`require("keepsake").setup({ binry = "x" })`), /no option "binry"/);

    await nvim.lua(`require("keepsake").setup({ binary = ${quoted(keepsakeBinary())} })`);
    await nvim.command("checkhealth keepsake");
    await nvim.shows(BUFFER, /OK The server is running[^]*:Keepsake demo/);
    await nvim.command("Keepsake demo");
    await nvim.shows(BUFFER, /^## You/m);
    await nvim.shows(GAUGE, /\d+%/);
    await nvim.command("Keepsake preview");
    await nvim.shows("vim.b.keepsake_side", /^After/);
    await nvim.command("Keepsake apply");
    await nvim.shows(NOTICES, /Compacted from/);
    await nvim.shows(`vim.api.nvim_buf_get_name(0) .. ${BUFFER}`, /\/session\/[^]*partial record/);

    await nvim.command("help keepsake");
    await nvim.shows(BUFFER, /\*:Keepsake\*/);
    const copy = home.write("~/doc/keepsake.txt", home.read(join(repository, "neovim/doc/keepsake.txt")));
    await nvim.command(`helptags ${join(copy, "..")}`);
    assert.equal(home.read(join(repository, "neovim/doc/tags")), home.read("~/doc/tags"), "run :helptags neovim/doc");
    assert.equal(await nvim.errors(), "");
  });
}
