// The built VSIX in real VS Code, on a session of the real Claude Code. The steps share one window and build on each other.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ClaudeCode, fakeSecret, setUp, until } from "./rig/index.js";
import { VsCode } from "./rig/vscode.js";

const MARKUP = "[go](command:keepsake.demo) $(bug) <b>hi</b> https://a.invalid";
const FILES = ["cart.py", "tax.py", "stock.py", "<img src=x>.py"];
const SECRET = fakeSecret("github", 1);

function record({ home, agent }) {
  const source = (file) => Array.from({ length: 500 }, (_, n) => `price_${n} = ${n}  # row ${n} of ${file}\n`).join("");
  for (const file of FILES) home.write(file, source(file));
  const looks = FILES.map((file) => ({ calls: [agent.read(file)] }));
  return agent.play([
    { prompt: MARKUP, replies: [...looks, "The totals round too early."] },
    { prompt: "Try it.", replies: [{ calls: [agent.run("echo one")] }, { calls: [agent.run("echo two")] }, "Fine."] },
  ]);
}

test("VS Code", async (t) => {
  const { home, model, agent } = await setUp(t, ClaudeCode);
  // A cloned repository must be unable to choose the program, or to turn redaction off.
  const workspace = { "keepsake.server.path": "/bin/false", "keepsake.redact": false };
  home.write(".vscode/settings.json", JSON.stringify(workspace));
  const code = await VsCode.open(home);
  const { page, gauge } = code;
  const lines = code.editor.locator(".view-lines");
  const tokens = async () => Number(/([\d.]+)k/.exec(await code.shows(gauge, /% · [\d.]+k/))[1]);
  const marked = async (policy) =>
    (await home.keepsakeJson("items", "-s", session)).filter((item) => item.policy === policy);
  let session;

  const step = (name, body) =>
    t.test(name, () =>
      body().catch(async (error) => {
        t.diagnostic(`The window is in ${await code.screenshot(name)}, if KEEPSAKE_KEEP is set.`);
        await page.keyboard.press("Escape");
        throw error;
      }),
    );

  await step("with no session, the sidebar leads to the walkthrough", async () => {
    await page.locator('.activitybar a[aria-label^="keepsake"]').click({ timeout: 120_000 });
    await page.getByText("take the tour").click({ timeout: 120_000 });
    await code.editor.getByText("Get started with keepsake").filter({ visible: true }).first().waitFor();
    assert.equal(await gauge.count(), 0);
    await code.command("View: Close All Editors");
  });

  await step("the gauge shows what the CLI does, and its tooltip keeps markup as text", async () => {
    session = await record({ home, agent });
    const { occupancy } = await home.keepsakeJson("status", "-s", session);
    await until(async () => Math.abs((await tokens()) - occupancy.tokens / 1000) < 0.1);
    await gauge.hover();
    await code.shows(code.hover, /tokens left[^]*tool: ~/);
    assert.deepEqual(await code.hover.locator("a").allInnerTexts(), ["Open", "Context map", "Preview compaction"]);
    await code.dismissHover();
  });

  await step("only settings that are set override the files, and they need no restart", async () => {
    const colour = (name) => until(async () => (await gauge.getAttribute("class")).includes(`${name}-kind`));
    home.write("keepsake.toml", "warn_at = 1\n");
    await code.command("keepsake: Restart server");
    await colour("warning");
    home.write(".vscode/settings.json", JSON.stringify({ ...workspace, "keepsake.highAt": 2 }));
    await colour("error");
    home.write(".vscode/settings.json", JSON.stringify(workspace));
    await colour("warning");
  });

  await step("a hover shows an item's size, and its text with nothing live in it", async () => {
    await gauge.click();
    await code.pick("Open session");
    const text = await code.hoverOver(/│.\[go\]/, /tokens[^]*a\.invalid/);
    assert.ok(text.includes(MARKUP), text);
    assert.deepEqual(await code.hover.locator(".rendered-markdown a").allInnerTexts(), ["Pin", "Show full text"]);
    assert.equal(await code.hover.locator("img, b, .codicon-bug").count(), 0);
  });

  await step("code actions work in a second document, and the first shows the pin", async () => {
    await code.act("Read tax.py", "Show full text");
    await code.act("row 1 of tax.py", /^Pin$/);
    await code.row("Read tax.py").click();
    await code.shows(lines, /Read tax\.py.*pinned/);
    assert.equal(await code.editor.locator(".tab").count(), 2);
    assert.match((await marked("keep_verbatim")).at(-1).preview, /tax\.py/);
  });

  await step("an action takes every selected item, and a command asks for what it lacks", async () => {
    await code.line("Read stock.py").click({ position: { x: 3, y: 8 } });
    await page.keyboard.press("Shift+ArrowDown");
    await page.keyboard.press("Shift+End");
    await page.keyboard.press("Control+.");
    await code.pick("Drop at the next compaction (2 items)");
    await until(async () => (await marked("drop_ok")).length === 2);
    await code.command("keepsake: Pin a note…");
    await code.answer(`Prices are in cents.`);
    await code.row("Prices are in cents").waitFor();
  });

  await step("the document grows with the session", async () => {
    await agent.resume(session, `And the discounts? Use ${SECRET}`);
    await code.line("Read tax.py").click({ position: { x: 3, y: 8 } });
    await until(async () => {
      await page.keyboard.press("Control+End");
      return code.line("And the discounts?").isVisible();
    });
  });

  await step("the map keeps names as text, and leads to an item from the keyboard", async () => {
    await code.command("keepsake: Show context map");
    const map = code.webview();
    await map.getByRole("button", { name: "<img src=x>.py" }).waitFor();
    assert.equal(await map.locator("img, a, b").count(), 0);
    const chart = map.getByRole("slider");
    await chart.press("Home");
    assert.equal(await chart.getAttribute("aria-valuenow"), "0");
    await map.getByRole("button", { name: "cart.py" }).press("Enter");
    await code.line("Read cart.py").waitFor();
    await page.keyboard.press("F12");
    await code.line("row 1 of cart.py").waitFor();
    await code.command("View: Close All Editors");
  });

  await step("the preview is a diff that follows a mark", async () => {
    await code.command("keepsake: Preview compaction");
    const after = page.locator(".monaco-diff-editor .editor.modified .view-lines").first();
    const figures = async () => /→ ~[\d.]+k/.exec(await code.shows(after, /→ ~[\d.]+k tokens/))[0];
    const pinned = await figures();
    await code.toast("Apply the compaction").waitFor();
    await code.row("Read tax.py").click({ button: "right" });
    await page.getByRole("menuitem", { name: "Actions…" }).hover();
    await page.keyboard.press("Enter");
    await code.pick("Unpin");
    await until(async () => (await figures()) !== pinned);
    await code.command("View: Close All Editors");
    await code.clearNotifications();
  });

  await step("Compact now lowers the gauge, and one click resumes the new session", async () => {
    const before = await tokens();
    await gauge.click();
    await code.pick("Compact now");
    await until(async () => (await tokens()) < before - 10);
    await code.toast("Compacted from").getByRole("button", { name: "Resume in terminal" }).click();
    const terminal = page.locator(".terminal-wrapper.active .xterm-rows");
    await code.shows(terminal, agent.ready);
    const [request] = await model.during(["Resumed."], async () => {
      await page.keyboard.type("What next?");
      await code.shows(terminal, /What next\?/);
      await page.keyboard.press("Enter");
      await code.shows(terminal, /Resumed\./);
    });
    assert.ok(request.text.includes("Prices are in cents."));
    assert.ok(!request.text.includes("row 250 of stock.py"));
    assert.ok(request.text.includes("And the discounts? Use") && !request.text.includes(SECRET));
    assert.deepEqual(model.refusals, []);
    await code.command("Terminal: Kill All Terminals");
  });

  await step("history and the sidebar list the compaction", async () => {
    await code.command("keepsake: Archive history");
    await code.pick("Compaction 1");
    await code.shows(lines, /# Compaction 1/);
    await code.row("Compaction 1").waitFor();
  });

  await step("a running agent is offered its setup, which the gauge also leads to and a command undoes", async () => {
    const isSetUp = () => home.read("~/.claude/settings.json").includes("keepsake");
    // The offer comes once, and an earlier step's agent may have had it.
    rmSync(home.resolve("~/.local/share/keepsake/offered"), { recursive: true, force: true });
    await code.clearNotifications();
    const live = await agent.live();
    await live.say("Hello.");
    await code.toast("Connect keepsake to Claude Code").getByRole("button", { name: "Show what changes" }).waitFor();
    await live.close();
    await code.clearNotifications();
    await gauge.click();
    await code.pick("Set up Claude Code…");
    await code.editor.locator(".codelens-decoration a", { hasText: "Set up Claude Code" }).click();
    await until(isSetUp);
    await code.command("keepsake: Remove keepsake from an agent…");
    await code.pick("Claude Code");
    await page.getByRole("button", { name: "Remove keepsake from Claude Code" }).last().click();
    await until(() => !isSetUp());
    await code.clearNotifications();
  });

  await step("a crashed or missing server gives a message and a restart", async () => {
    // The suite has a process namespace of its own, so this is the window's server.
    const { stdout } = await home.run("pgrep", ["--full", `^${home.path}/.*/bin/keepsake lsp`]);
    process.kill(Number(stdout), "SIGKILL");
    await code.shows(gauge, /keepsake stopped/);
    await code.toast("server stopped").getByRole("button", { name: "Restart" }).click();
    await code.shows(gauge, /%/);
    for (const [path, cause] of [
      [home.resolve("missing"), "there is no such file"],
      ["/bin/false", "did not answer"],
    ]) {
      code.configureMachine({ "keepsake.server.path": path });
      await code.toast(cause).waitFor();
    }
    code.configureMachine({});
    await code.shows(gauge, /%/);
  });

  await step("the demo opens", async () => {
    await code.command("keepsake: Open the demo session");
    await code.shows(lines, /Add discount codes/);
  });

  await step("a preview closes when it is applied", async () => {
    await code.command("keepsake: Preview compaction");
    const tab = page.locator(".tab", { hasText: "Compaction preview" });
    await tab.waitFor();
    await code.command("keepsake: Apply the previewed compaction");
    await tab.waitFor({ state: "detached" });
  });

  await step("terminals find the extension's own keepsake", async () => {
    rmSync(join(home.bin, "keepsake"));
    await code.command("Terminal: Create New Terminal");
    const terminal = page.locator(".terminal-wrapper.active .xterm-rows");
    await code.shows(terminal, /[$#]/);
    await page.keyboard.type("keepsake --version\n");
    await code.shows(terminal, /keepsake \d+\.\d+/);
  });
});
