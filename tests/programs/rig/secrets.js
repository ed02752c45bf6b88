// Keys that look real are assembled at run time, so that no scanner finds one in the repository.
import { createHash } from "node:crypto";

const UPPER = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const ALPHANUMERIC = `${UPPER}${UPPER.toLowerCase()}0123456789`;

/** @type {Record<string, (random: (length: number, alphabet?: string) => string) => string>} */
const SHAPES = {
  github: (random) => `ghp_${random(36)}`,
  aws: (random) => `AKIA${random(16, `${UPPER}234567`)}`,
  anthropic: (random) => `sk-ant-api03-${random(93)}AA`,
};

/**
 * The same kind and seed always give the same key.
 * @param {"github" | "aws" | "anthropic"} [kind]
 * @param {string | number} [seed]
 */
export function fakeSecret(kind = "github", seed = 0) {
  return SHAPES[kind]((length, alphabet = ALPHANUMERIC) => {
    const bytes = createHash("shake256", { outputLength: length }).update(`${kind} ${seed}`).digest();
    return Array.from(bytes, (byte) => alphabet[byte % alphabet.length]).join("");
  });
}
