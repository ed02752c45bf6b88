// Real VS Code: code-server, drawn by a headless Chromium.
import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { chromium } from "playwright-core";
import { keepsakeBinary, program, repository } from "./programs.js";
import { until } from "./until.js";

const QUIET = {
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.autoCheckUpdates": false,
  "git.enabled": false,
  "telemetry.telemetryLevel": "off",
  "terminal.integrated.gpuAcceleration": "off",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
};

/** One window on the home's project, with a freshly built VSIX installed. */
export class VsCode {
  /**
   * @param {import("./home.js").Home} home
   * @param {import("playwright-core").Page} page
   */
  constructor(home, page) {
    this.home = home;
    this.page = page;
    this.gauge = page.locator('.statusbar-item[id$="keepsake.gauge"]');
    this.editor = page.locator(".editor-group-container.active");
    this.picker = page.locator(".quick-input-widget");
    this.hover = page.locator(".monaco-hover").filter({ visible: true });
  }

  /**
   * @param {import("./home.js").Home} home
   * @param {Record<string, unknown>} [settings]
   */
  static async open(home, settings = {}) {
    const vsix = join(home.tmp, "keepsake.vsix");
    await home.run(process.execPath, ["scripts/package.mjs", "--out", vsix], {
      cwd: join(repository, "vscode"),
      env: { KEEPSAKE_BIN: keepsakeBinary() },
      timeout: 300_000,
    });
    home.write("~/.local/share/code-server/User/settings.json", JSON.stringify({ ...QUIET, ...settings }));
    // VS Code takes its environment from a login shell, where /etc/profile would replace the PATH of the home.
    home.write("~/.profile", `export PATH=${home.env.PATH}\n`);
    const codeServer = program("code-server");
    const env = { PATH: `${dirname(codeServer)}:${home.env.PATH}`, EXTENSIONS_GALLERY: "{}" };
    // Without this flag, conda's launcher installs into its own folder, which outlives the test.
    const extensions = ["--extensions-dir", home.resolve("~/.local/share/code-server/extensions")];
    await home.run(codeServer, [...extensions, "--install-extension", vsix], { env });
    const flags = [...extensions, "--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"];
    const server = home.start(codeServer, ["--auth", "none", "--bind-addr", "127.0.0.1:0", ...flags], { env });
    const [url] = await server.until(() => server.stdout.match(/http:\/\/127\.0\.0\.1:\d+/));

    const browser = await chromium.launch({ executablePath: program("chromium"), args: ["--disable-gpu"] });
    home.onCleanup(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
    await page.goto(`${url}/?folder=${encodeURIComponent(home.project)}`, { timeout: 120_000 });
    await page.locator(".monaco-workbench .statusbar").waitFor({ timeout: 120_000 });
    page.setDefaultTimeout(45_000);
    return new VsCode(home, page);
  }

  /** Replaces the settings of the remote machine, which code-server is. @param {Record<string, unknown>} settings */
  configureMachine(settings) {
    this.home.write("~/.local/share/code-server/Machine/settings.json", JSON.stringify(settings));
  }

  /** Puts the cursor on a line, and takes one of its code actions. @param {string} line @param {string | RegExp} title */
  async act(line, title) {
    // A document that is still opening can move the line, or take the focus from the list.
    const take = async () => {
      await this.line(line).click({ position: { x: 3, y: 8 } });
      await this.page.keyboard.press("Control+.");
      await this.pick(title, { timeout: 10_000 });
      return true;
    };
    const retry = () => this.page.keyboard.press("Escape");
    await until(() => take().catch(retry), { explain: () => `the action ${title}` });
  }

  /** Runs a command from the palette. @param {string} title */
  async command(title) {
    // An editor that is still opening takes the focus, which closes the palette.
    const run = async () => {
      await this.page.keyboard.press("F1");
      await this.picker.locator("input:focus").fill(`>${title}`, { timeout: 5_000 });
      await this.pick(title, { timeout: 10_000 });
      return true;
    };
    await until(() => run().catch(() => false), { explain: () => `the command ${title}` });
  }

  /** The palette runs a command after it has closed, and VS Code hides a toast that follows three others within 800 ms. */
  async clearNotifications() {
    await this.command("Notifications: Clear All Notifications");
    await this.picker.waitFor({ state: "hidden" });
    await this.page.waitForTimeout(1_500);
  }

  /** Chooses a row of the open picker. @param {string | RegExp} text */
  async pick(text, options) {
    await this.picker.locator(".monaco-list-row .label-name", { hasText: text }).first().click(options);
  }

  /**
   * Gives a line's hover once it matches. Lenses that arrive late move the line from under the pointer.
   * @param {string | RegExp} line
   * @param {RegExp} pattern
   */
  hoverOver(line, pattern) {
    const look = async () => {
      await this.dismissHover();
      await this.line(line).hover({ position: { x: 30, y: 8 } });
      await this.hover.first().waitFor({ timeout: 5_000 });
      const text = (await this.hover.allInnerTexts()).join("\n").replaceAll("\xa0", " ");
      return pattern.test(text) && text;
    };
    return until(() => look().catch(() => false), { explain: () => `the hover ${pattern}` });
  }

  /** The gauge's tooltip stays while the pointer is near, and covers notifications. */
  async dismissHover() {
    await this.page.locator(".part.activitybar").hover({ position: { x: 20, y: 500 } });
    await this.hover.waitFor({ state: "hidden" });
  }

  /** Answers the open prompt. @param {string} text */
  async answer(text) {
    await this.picker.locator("input:focus").fill(text);
    await this.page.keyboard.press("Enter");
  }

  /** The first drawn line of the active editor that holds `text`. @param {string | RegExp} text */
  line(text) {
    return this.editor.locator(".view-line", { hasText: text }).first();
  }

  /** A row of a sidebar tree. @param {string | RegExp} text */
  row(text) {
    return this.page.locator(".part.sidebar .monaco-list-row", { hasText: text }).first();
  }

  /** A notification. @param {string | RegExp} text */
  toast(text) {
    return this.page.locator(".notification-toast", { hasText: text }).first();
  }

  /** The page inside the one open webview. */
  webview() {
    return this.page.frameLocator("iframe.webview.ready").frameLocator("#active-frame");
  }

  /**
   * Waits until an element's text matches, and gives that text.
   * @param {import("playwright-core").Locator} locator
   * @param {RegExp} pattern
   */
  async shows(locator, pattern) {
    let text;
    const matches = async () =>
      pattern.test((text = (await locator.allInnerTexts()).join("\n").replaceAll("\xa0", " ")));
    await until(matches, { explain: () => `${pattern} in:\n${text}` });
    return text;
  }

  /** Saves a picture of the window in the home, and gives its path. @param {string} name */
  async screenshot(name) {
    const path = join(this.home.root, "screenshots", `${name}.png`);
    mkdirSync(dirname(path), { recursive: true });
    await this.page.screenshot({ path });
    return path;
  }
}
