// Draws the server's messages and questions.
import * as vscode from "vscode";
import { MessageType, type Range } from "vscode-languageclient/node";
import type { Question } from "./protocol";
import { inert } from "./text";

type Of<Kind> = Extract<Question, { kind: Kind }>;

/** What fits in a notification that has no button. VS Code cuts off the rest. */
const ONE_LINE = 45;

export function notify(type: MessageType, message: string): void {
  const buttons = message.length > ONE_LINE ? ["OK"] : [];
  if (type === MessageType.Error) void vscode.window.showErrorMessage(inert(message), ...buttons);
  else if (type === MessageType.Warning) void vscode.window.showWarningMessage(inert(message), ...buttons);
  else void vscode.window.showInformationMessage(inert(message), ...buttons);
}

export async function ask(question: Question): Promise<number[] | string | true | null> {
  switch (question.kind) {
    case "pick":
      return pick(question);
    case "confirm": {
      const buttons = question.options.map(({ label }, index) => ({ title: inert(label), index }));
      const button = await vscode.window.showInformationMessage(inert(question.title), ...buttons);
      return button ? [button.index] : null;
    }
    case "text": {
      const box = { title: inert(question.title), placeHolder: question.placeholder, ignoreFocusOut: true };
      return (await vscode.window.showInputBox(box)) ?? null;
    }
    case "document":
      await showDocument(vscode.Uri.parse(question.uri), question.range);
      return true;
    case "diff": {
      const sides = [question.before, question.after].map((uri) => vscode.Uri.parse(uri));
      await vscode.commands.executeCommand("vscode.diff", ...sides, inert(question.title), { preview: false });
      return true;
    }
    case "terminal":
      runInTerminal(question);
      return true;
  }
}

/** Offers commands in a picker, and runs the chosen one. */
export async function pickCommand(title: string, commands: vscode.Command[]): Promise<void> {
  const chosen = await pick({ kind: "pick", title, options: commands.map(({ title }) => ({ label: title })) });
  const command = commands.find((_, index) => chosen?.includes(index));
  if (command) await vscode.commands.executeCommand(command.command, ...((command.arguments ?? []) as unknown[]));
}

async function pick({ title, options, many }: Of<"pick">): Promise<number[] | null> {
  const rows = options.map(({ label, description }, index) => ({
    label: inert(label),
    description: description && inert(description),
    index,
  }));
  const picker = { title: inert(title), canPickMany: many, matchOnDescription: true };
  const chosen = await vscode.window.showQuickPick(rows, picker);
  return chosen ? [chosen].flat().map((row) => row.index) : null;
}

async function showDocument(uri: vscode.Uri, range?: Range): Promise<void> {
  const { visibleTextEditors, activeTextEditor } = vscode.window;
  const editor = visibleTextEditors.find(({ document }) => document.uri.toString() === uri.toString());
  const cursor = range && new vscode.Position(range.start.line, range.start.character);
  // Unlike `openTextDocument`, this command lets the document close with its tab.
  await vscode.commands.executeCommand("vscode.open", uri, {
    // With no active text editor the focus is in the map, which should stay in view.
    viewColumn: (editor ?? activeTextEditor)?.viewColumn ?? vscode.ViewColumn.One,
    selection: cursor && new vscode.Range(cursor, cursor),
    preview: false,
  });
}

function runInTerminal({ title, command, cwd }: Of<"terminal">): void {
  // The line is typed, so a control character in it would act as a key, whatever quotes are around it.
  if (/\p{Cc}/u.test(command)) throw new Error("The command holds a control character, so it was not run.");
  const terminal = vscode.window.createTerminal({ name: inert(title), cwd });
  terminal.show();
  terminal.sendText(command);
}
