// The server's process. The views hold on to this, so they outlive a restart.
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  LSPErrorCodes,
  MessageType,
  ResponseError,
} from "vscode-languageclient/node";
import { notify } from "./ask";
import { Client, DOCUMENTS } from "./client";
import type { Notifications, Requests } from "./protocol";
import { changesServerPath, chosenSettings, serverPath } from "./settings";
import { inert, messageOf } from "./text";

export type State = "starting" | "running" | "stopped";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EACCES: "the file is not executable",
};

export class Server {
  state: State = "starting";
  readonly log = vscode.window.createOutputChannel("keepsake", { log: true });
  private readonly stateChanged = new vscode.EventEmitter<State>();
  readonly onDidChangeState = this.stateChanged.event;
  private readonly listeners = new Map<string, ((params: never) => void)[]>();
  private current?: { client: Client; process: ChildProcess };
  private started = Promise.resolve();

  constructor(private readonly context: vscode.ExtensionContext) {
    context.subscriptions.push(
      this.log,
      vscode.workspace.onDidChangeConfiguration(async (event) => {
        if (changesServerPath(event)) await this.restart();
        else if (event.affectsConfiguration("keepsake")) await this.sendSettings();
      }),
    );
  }

  /** Call this before the first start. */
  on<Method extends keyof Notifications>(method: Method, listener: (params: Notifications[Method]) => void): void {
    this.listeners.set(method, [...(this.listeners.get(method) ?? []), listener]);
  }

  async request<Method extends keyof Requests>(
    method: Method,
    params: Requests[Method][0],
  ): Promise<Requests[Method][1]> {
    await this.started;
    if (!this.current || this.state === "stopped") throw new Error("The keepsake server is not running.");
    return this.current.client.sendRequest(method, params);
  }

  restart(): Promise<void> {
    return (this.started = this.started.then(() => this.start()));
  }

  async stop(): Promise<void> {
    const previous = this.current;
    this.current = undefined;
    await previous?.client.dispose().catch((error) => this.log.warn(messageOf(error)));
    previous?.process.kill();
  }

  private async start(): Promise<void> {
    await this.stop();
    this.enter("starting");
    const path = serverPath(this.context);
    try {
      const process = spawn(path, ["lsp"], { windowsHide: true });
      await once(process, "spawn");
      const client: Client = new Client(process, {
        log: this.log,
        execute: (command, args) => this.execute(command, args),
        closed: () => {
          if (this.current?.client === client && this.state === "running")
            void this.fail("The keepsake server stopped.");
        },
      });
      this.current = { client, process };
      for (const [method, listeners] of this.listeners)
        client.onNotification(method, (params) => listeners.forEach((listener) => listener(params as never)));
      await client.start().catch(() => {
        throw new Error("it ran, but did not answer");
      });
      this.enter("running");
    } catch (error) {
      const cause = CAUSES[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
      void this.fail(`The keepsake server at ${path} did not start: ${cause}.`);
    }
  }

  private async fail(message: string): Promise<void> {
    this.enter("stopped");
    this.log.error(message);
    const choice = await vscode.window.showErrorMessage(inert(message), "Restart", "Show log", "Settings");
    if (choice === "Restart") await this.restart();
    if (choice === "Show log") this.log.show();
    if (choice === "Settings") await vscode.commands.executeCommand("workbench.action.openSettings", "keepsake.server");
  }

  private enter(state: State): void {
    this.state = state;
    void vscode.commands.executeCommand("setContext", "keepsake.server", state);
    this.stateChanged.fire(state);
  }

  private async sendSettings(): Promise<void> {
    await this.started;
    if (this.state !== "running") return;
    const settings = { keepsake: chosenSettings() };
    await this.current?.client.sendNotification(DidChangeConfigurationNotification.type, { settings });
  }

  /** Runs one of the server's commands, which shows its own result. */
  private async execute(command: string, [argument]: unknown[]): Promise<unknown> {
    // The palette passes nothing, and an editor's menus pass its URI.
    const target = argument === undefined || argument instanceof vscode.Uri ? this.cursor(argument) : argument;
    try {
      return await this.request("workspace/executeCommand", { command, arguments: [target] });
    } catch (error) {
      const cancelled = error instanceof ResponseError && error.code === LSPErrorCodes.RequestCancelled;
      if (!cancelled && this.state === "running") notify(MessageType.Error, messageOf(error));
      return undefined;
    }
  }

  private cursor(uri?: vscode.Uri): object {
    const editor = vscode.window.activeTextEditor;
    if (uri && uri.toString() !== editor?.document.uri.toString()) return { uri: uri.toString() };
    if (!editor || !vscode.languages.match(DOCUMENTS, editor.document)) return {};
    const range = this.current?.client.code2ProtocolConverter.asRange(editor.selection);
    return { uri: editor.document.uri.toString(), range };
  }
}
