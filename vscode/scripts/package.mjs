// Builds the VSIX for this platform. It holds KEEPSAKE_BIN if that is set, or else a fresh release build.
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";

const { values } = parseArgs({
  options: { target: { type: "string", default: `${process.platform}-${process.arch}` }, out: { type: "string" } },
});
const executable = values.target.startsWith("win32") ? "keepsake.exe" : "keepsake";

function buildServer() {
  execFileSync("cargo", ["build", "--release", "--locked"], { cwd: "..", stdio: "inherit" });
  return resolve("..", process.env.CARGO_TARGET_DIR ?? "target", "release", executable);
}

const server = process.env.KEEPSAKE_BIN ?? buildServer();
for (const folder of ["bin", "dist"]) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
}
copyFileSync(server, join("bin", executable));
copyFileSync("../LICENSE", "dist/LICENSE.txt");

const bundle = { bundle: true, minify: true, target: "es2022", outdir: "dist" };
await build({ ...bundle, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"] });
await build({ ...bundle, entryPoints: ["src/webview/map.ts", "src/webview/map.css"] });

await createVSIX({
  target: values.target,
  packagePath: values.out,
  dependencies: false,
  allowMissingRepository: true,
  skipLicense: true,
});
