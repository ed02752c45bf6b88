// The sections that `run` can print. Without a name, it prints them all.
import os from "node:os";
import { archive } from "./sections/archive.js";
import { commands } from "./sections/commands.js";
import { idle } from "./sections/idle.js";
import { lastN } from "./sections/last-n.js";
import { listing } from "./sections/listing.js";
import { peers } from "./sections/peers.js";
import { scale } from "./sections/scale.js";
import { servers } from "./sections/servers.js";

const SECTIONS = { peers, commands, servers, scale, listing, idle, archive, "last-n": lastN };
const words = process.argv.slice(2);
const transcripts = words.filter((word) => word.endsWith(".jsonl"));
const names = words.filter((word) => !transcripts.includes(word));
const unknown = names.find((name) => !(name in SECTIONS));
if (unknown) throw new Error(`There is no section ${unknown}. Choose from: ${Object.keys(SECTIONS).join(", ")}.`);

console.log(`${os.availableParallelism()} cores of ${os.cpus()[0].model}, ${os.type()} ${os.machine()}`);
for (const name of names.length ? names : Object.keys(SECTIONS)) {
  console.log(`\n## ${name}\n`);
  await SECTIONS[name](transcripts);
}
