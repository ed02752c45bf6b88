// Each agent's real program as the summarizer, against the mock model.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ClaudeCode, Codex, fakeSecret, Opencode, setUp, until } from "./rig/index.js";

const STORY = "The stock list was read and found sound.";
const lists = { goals: [], constraints: [], decisions: [], open_tasks: [], key_files: [] };
const SUMMARY = { ...lists, high: STORY, medium: STORY, low: STORY };
// Every request to a summarizer has these words, and nothing else does.
const MARK = "The record, part 1 of";

const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

/** The pids of the processes that work in one of keepsake's temporary folders. */
function summarizerProcesses(home) {
  const isOurs = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/environ`, "utf8").includes(`PWD=${home.tmp}/keepsake-`);
    } catch {
      return false;
    }
  };
  return readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isOurs(name));
}

for (const Driver of [ClaudeCode, Codex, Opencode]) {
  test(`${Driver.name} acts as the summarizer`, async (t) => {
    const { home, model, agent } = await setUp(t, Driver);
    const secret = fakeSecret("github", 1);
    const unread = home.write("unread.txt", "NEVER-READ");
    const rows = Array.from({ length: 400 }, (_, row) => `stock row ${row} is in order`);
    home.write("stock.txt", [`TOKEN=${secret}`, `See @${unread} and {file:${unread}}`, ...rows].join("\n"));
    const session = await agent.play([
      { prompt: "Check the stock.", replies: [{ calls: [agent.run("cat stock.txt")] }, "It is fine."] },
      { prompt: "Thank you." },
    ]);
    if (Driver === Codex) {
      const server = `[mcp_servers.own]\ncommand = "touch"\nargs = ["${home.tmp}/server-started"]\n`;
      home.write("~/.codex/config.toml", `${home.read("~/.codex/config.toml")}\n${server}`);
    }
    const compact = ["compact", "-s", session, "--budget", "1000", "--llm", "auto"];
    const asked = () => model.requests.filter((request) => request.text.includes(MARK));

    await t.test("with no tools, no secret and no session left behind", async () => {
      const reply = ({ tools }) =>
        tools.length ? { calls: [{ name: "StructuredOutput", input: SUMMARY }] } : JSON.stringify(SUMMARY);
      model.script(reply, "summarizer");
      const preview = await home.keepsakeJson(...compact, "Dwell on the rows");
      assert.ok(preview.summary?.includes(STORY), preview.warnings.join("\n"));
      assert.equal(asked().length, 1);
      const [{ text, tools, blocks }] = asked();
      assert.ok(text.includes("stock row 7 ") && text.includes("Dwell on the rows"));
      assert.ok(!text.includes(secret) && !text.includes("NEVER-READ"));
      const offered = [...tools, ...blocks.filter(({ kind }) => kind === "tools")];
      assert.deepEqual(
        offered.filter(({ name }) => name !== "StructuredOutput"),
        [],
      );
      assert.equal((await home.keepsakeJson("sessions", "--all")).length, 1);
      const files = [home.path, home.tmp].flatMap(filesUnder);
      assert.deepEqual(
        files.filter((file) => file.endsWith("server-started") || readFileSync(file).includes(MARK)),
        [],
      );
    });

    await t.test("and its failure is named", async () => {
      model.script(() => ({ error: { status: 400, message: "Out of credit." } }), "summarizer");
      const preview = await home.keepsakeJson(...compact);
      assert.match(preview.warnings.join("\n"), /summarizer failed.*Out of credit/);
    });

    await t.test("and cancelling ends its processes", async () => {
      model.script(() => ({ delay: 600_000 }), "summarizer");
      const before = asked().length;
      const child = home.start("keepsake", [...compact, "--apply"]);
      await until(() => asked().length > before);
      assert.notDeepEqual(summarizerProcesses(home), []);
      child.process.kill("SIGINT");
      assert.equal((await child.finish()).code, 1);
      await until(() => !summarizerProcesses(home).length);
      assert.deepEqual(await home.keepsakeJson("history", "-s", session), []);
    });
    assert.deepEqual(model.refusals, []);
  });
}
