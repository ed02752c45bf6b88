// The language client, set up so that nothing it shows can hold a live link from a transcript.
import type { ChildProcess } from "node:child_process";
import * as vscode from "vscode";
import {
  CloseAction,
  ErrorAction,
  LanguageClient,
  RevealOutputChannelOn,
  ShowMessageNotification,
} from "vscode-languageclient/node";
import { ask, notify } from "./ask";
import { chosenSettings } from "./settings";
import { inert } from "./text";

export const SCHEME = "keepsake";

export const DOCUMENTS = [
  { scheme: SCHEME },
  { scheme: "file", pattern: "**/*.{keepsake,jsonl}" },
  { scheme: "file", pattern: "**/keepsake.toml" },
];

const HOVER_COMMANDS = ["pin", "unpin", "recall", "show", "preview"].map((name) => `keepsake.${name}`);

interface Owner {
  log: vscode.LogOutputChannel;
  execute: (command: string, args: unknown[]) => Promise<unknown>;
  closed: () => void;
}

export class Client extends LanguageClient {
  constructor(process: ChildProcess, { log, execute, closed }: Owner) {
    super("keepsake", "keepsake", () => Promise.resolve(process), {
      documentSelector: DOCUMENTS,
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationOptions: { client: "vscode", settings: chosenSettings() },
      initializationFailedHandler: () => false,
      markdown: { isTrusted: { enabledCommands: HOVER_COMMANDS } },
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue }),
        closed: () => {
          closed();
          return { action: CloseAction.DoNotRestart };
        },
      },
      middleware: {
        executeCommand: execute,
        handleWorkDoneProgress: (token, progress, next) => {
          if (progress.kind === "begin") progress.title = inert(progress.title);
          progress.message &&= inert(progress.message);
          next(token, progress);
        },
      },
    });
    this.onRequest("keepsake/ask", ask);
    this.onNotification(ShowMessageNotification.type, ({ type, message }) => notify(type, message));
  }

  /** Only logs: the owner words one message for a failure, where the library would show several. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}
