// keepsake beside keeping the last N messages, on sessions with pinned rules and pasted keys at seeded places.
import { createHash } from "node:crypto";
import fs from "node:fs";
import { conversation, random } from "../conversation.js";
import { FORMATS } from "../formats.js";
import { Home } from "../home.js";
import { table } from "../table.js";

const [SESSIONS, STEPS, PLANTED] = [50, 200, 5];

function compacted(seed) {
  const [home, below] = [new Home(), random(seed)];
  const { file, text } = FORMATS.json(home.path, home.project);
  const source = conversation({ seed, compactAt: Infinity });
  const steps = Array.from({ length: STEPS }, () => source.next().value);
  const plant = (field, make) =>
    Array.from({ length: PLANTED }, (_, number) => {
      const [places, planted] = [steps.filter((step) => step[field]), make(`${seed}-${number}`)];
      places[below(places.length)][field] += ` ${planted}`;
      return planted;
    });
  const rules = plant("prompt", (name) => `Never change the table orders_${name}.`);
  const keys = plant(
    "output",
    (name) => `ghp_${createHash("sha512").update(name).digest("base64").replace(/\W/g, "").slice(0, 36)}`,
  );
  const before = steps.map(text).join("");
  fs.writeFileSync(file, before);
  const pins = steps.flatMap(({ prompt }, index) => (rules.some((rule) => prompt?.includes(rule)) ? [index] : []));
  home.keepsake("pin", pins.join(), "-s", file);
  const after = fs.readFileSync(home.keepsake("compact", "--apply", "-s", file).session.path, "utf8");
  home.remove();
  return { before, after, rules, keys };
}

export function lastN() {
  const sessions = Array.from({ length: SESSIONS }, (_, seed) => compacted(seed));
  const last = (count) => (session) => session.before.trimEnd().split("\n").slice(-count).join("\n");
  const methods = {
    keepsake: (session) => session.after,
    "last 20 messages": last(20),
    "last 100 messages": last(100),
  };
  const sum = (count) => sessions.reduce((total, session) => total + count(session), 0);
  const rows = Object.entries(methods).map(([name, left]) => {
    const found = (field) =>
      `${sum((session) => session[field].filter((text) => left(session).includes(text)).length)} of ${SESSIONS * PLANTED}`;
    const share = sum((session) => left(session).length) / sum((session) => session.before.length);
    return [name, `${(share * 100).toFixed(1)}%`, found("rules"), found("keys")];
  });
  table(["Method", "Bytes left", "Pinned rules kept", "Keys passed on"], rows);
}
