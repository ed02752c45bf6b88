import assert from "node:assert/strict";
import { test } from "node:test";
import { Neovim } from "./editors/neovim.js";
import { workedSession } from "./editors/session.js";
import { ClaudeCode, Codex, setUp, until } from "./rig/index.js";

const TASK = "Add a discount field to the cart.";
const RULE = "Prices are whole cents, because floats lose money.";
const FILES = ["cart", "order", "stock", "tax"];

/** Large enough to be worth removing, with a last line that no digest would quote. */
const source = (name) =>
  `${Array.from({ length: 400 }, (_, line) => `${name}_rate_${line} = ${line * 7}`).join("\n")}\n# the end of ${name}\n`;

for (const [From, To, target] of [
  [ClaudeCode, Codex, "codex"],
  [Codex, ClaudeCode, "claude-code"],
]) {
  test(`${From.name} sends what was restored and undone, and its pack starts a ${To.name} chat`, async (t) => {
    const { home, model, agent } = await setUp(t, From);
    FILES.forEach((name) => home.write(`${name}.py`, source(name)));
    const reads = FILES.map((name) => ({ thinking: `On to ${name}.`, calls: [agent.read(`${name}.py`)] }));
    const session = await agent.play([
      { prompt: TASK, replies: [...reads, "I have read them."] },
      { prompt: RULE, replies: [{ calls: [agent.run("echo $((6 * 7)) passed")] }, "Noted."] },
    ]);
    const items = await home.keepsakeJson("items", "-s", session);
    const calls = items.filter((item) => item.kind === "tool");
    await home.keepsake("pin", items.find((item) => item.preview === RULE).id, calls.at(-1).id, "-s", session);
    const whole = (request) => FILES.filter((name) => request.text.includes(`the end of ${name}`));

    const compacted = await home.keepsakeJson("compact", "-s", session, "--apply", "--new-session", "--budget", "500");
    const restored = await home.keepsakeJson("restore", calls[1].id, "-s", compacted.session.id, "--new-session");
    assert.deepEqual(whole(await agent.resume(restored.session.id, "Look at the order.")), ["order"]);

    const undone = await home.keepsakeJson("undo", "-s", restored.session.id, "--new-session");
    const afterUndo = await agent.resume(undone.session.id, "And now?");
    assert.deepEqual(whole(afterUndo), FILES);
    const places = [TASK, "end of cart", "end of tax", "Noted.", "Look at the order."].map((text) =>
      afterUndo.text.lastIndexOf(text),
    );
    assert.deepEqual(
      places,
      places.toSorted((a, b) => a - b),
    );
    assert.ok(places[0] >= 0);

    await home.keepsake("pack", "save", "cart", "-s", undone.session.id);
    const other = new To(home, model);
    const chat = await home.keepsakeJson("new", "--agent", target, "--from", "cart");
    const first = await other.shell(chat.resumeCommand);
    for (const text of [TASK, RULE, "42 passed", "stock.py"]) assert.ok(first.text.includes(text), text);
    assert.ok(first.blocks.every((block) => block.kind !== "call"));
    const pinned = (await home.keepsakeJson("items", "-s", chat.session.id)).filter(
      (item) => item.policy === "keep_verbatim",
    );
    assert.equal(pinned.length, 2);
    assert.deepEqual(model.refusals, []);
  });
}

test("Neovim searches the archive, saves a pack and undoes a compaction", async (t) => {
  const { home, session } = await workedSession(t);
  await home.keepsake("compact", "-s", session, "--apply", "--new-session", "--budget", "500");
  const nvim = new Neovim(home, "nvim");
  const buffer = `table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\\n")`;
  await nvim.shows(`require("keepsake").statusline()`, /\d+%/);

  await nvim.command("Keepsake search tax_250");
  await nvim.pick(/tax_250 = compute.*removed/);
  await nvim.shows(buffer, /Read tax\.py/);
  // The plugin silently tries to open a fold, which this page does not have.
  await nvim.lua(`vim.v.errmsg = ""`);
  await nvim.lua(`vim.lsp.buf.workspace_symbol("price_250")`);
  await nvim.shows("vim.inspect(vim.fn.getqflist())", /price_250 = compute/);
  await nvim.command("cclose");

  await nvim.command("Keepsake packSave totals");
  await nvim.shows("vim.inspect(vim.seen.notices)", /Saved the pack totals/);
  await nvim.command("Keepsake undo");
  const [undone] = await until(async () => {
    const history = await home.keepsakeJson("history", "-s", session);
    return history[0].trigger === "undo" && history[0].phase === "awaitingResume" && history;
  });
  assert.ok(home.read(undone.session.path).includes("tax_250 = compute"));
  assert.equal(await nvim.errors(), "");
});
