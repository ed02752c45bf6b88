// Disks that fail. Modes do not stop root, and `run` gives the suites mounts of their own.
import { mkdirSync, statfsSync } from "node:fs";

/** Gives the function that undoes it, which the home's cleanup also calls. */
async function mount(home, path, options) {
  const folder = home.resolve(path);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  await home.run("mount", [...options, folder]);
  const unmount = () => home.run("umount", ["--lazy", folder], { check: false });
  home.onCleanup(unmount);
  return unmount;
}

/** Gives the function that makes it writable again. @param {import("./home.js").Home} home @param {string} path */
export function mountReadOnly(home, path) {
  return mount(home, path, ["--bind", "--read-only", home.resolve(path)]);
}

/**
 * Puts a folder on a disk of its own. Gives the function that leaves it so many kilobytes free, or plenty.
 * @param {import("./home.js").Home} home
 * @param {string} path
 */
export async function mountDisk(home, path) {
  await mount(home, path, ["--types", "tmpfs", "--options", "mode=700", "disk"]);
  return async (free = 100_000) => {
    const { blocks, bfree, bsize } = statfsSync(home.resolve(path));
    // A size of zero would mean no limit.
    const size = Math.max(1, (blocks - bfree) * bsize + free * 1024);
    await home.run("mount", ["--options", `remount,size=${size}`, home.resolve(path)]);
  };
}
