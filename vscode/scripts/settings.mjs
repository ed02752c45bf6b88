// Turns the JSON Schema of keepsake's configuration into VS Code's settings.
import { readFileSync } from "node:fs";

/**
 * @typedef {object} Schema
 * @property {string} [type]
 * @property {string} [description]
 * @property {unknown} [const]
 * @property {unknown} [default]
 * @property {Record<string, Schema>} [properties]
 * @property {Schema[]} [oneOf]
 */

/** A workspace's settings arrive with a cloned repository, so they may hold only what a project's file may. */
function projectKeys() {
  const source = "../server/engine/src/config/mod.rs";
  const list = /const PROJECT_KEYS[^;]*;/.exec(readFileSync(source, "utf8"));
  if (!list) throw new Error(`PROJECT_KEYS is not in ${source}.`);
  return [...list[0].matchAll(/"(.+?)"/g)].map(([, key]) => key);
}

/** @param {Schema} root */
export function settingsFrom(root) {
  const open = projectKeys();
  const settings = leaves(root, []).map(([key, { description, oneOf, ...schema }]) => {
    const setting = {
      ...schema,
      ...choices(oneOf),
      // Rust's number formats mean nothing to VS Code.
      format: undefined,
      // Left out, VS Code would display 0 or false.
      ...(schema.default === undefined && { default: null, type: schema.type && [schema.type, "null"] }),
      markdownDescription: description?.replace(/(?<!\n)\n(?!\n)/g, " "),
      scope: open.some((name) => `${key}.`.startsWith(`${name}.`)) ? "window" : "machine",
    };
    // VS Code makes a title only out of camel case.
    const name = key.replace(/_[a-z]/g, (pair) => pair.slice(1).toUpperCase());
    return /** @type {const} */ ([`keepsake.${name}`, setting]);
  });
  return { title: "Sessions and compaction", properties: Object.fromEntries(settings) };
}

/** VS Code shows a drop-down only for a plain `enum`. @param {Schema[]} [oneOf] */
function choices(oneOf) {
  if (!oneOf?.every((choice) => "const" in choice)) return { oneOf };
  return {
    type: "string",
    enum: oneOf.map((choice) => choice.const),
    markdownEnumDescriptions: oneOf.map((choice) => choice.description ?? ""),
  };
}

/**
 * @param {Schema} schema
 * @param {string[]} path
 * @returns {[string, Schema][]}
 */
function leaves(schema, path) {
  if (!schema.properties) return [[path.join("."), schema]];
  return Object.entries(schema.properties).flatMap(([name, inner]) => leaves(inner, [...path, name]));
}
