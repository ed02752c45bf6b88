// Turns the JSON Schema of keepsake's configuration into VS Code's settings.

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {Record<string, Schema>} [$defs]
 * @property {string | string[]} [type]
 * @property {string} [description]
 * @property {unknown} [const]
 * @property {unknown} [default]
 * @property {Record<string, Schema>} [properties]
 * @property {Schema | boolean} [additionalProperties]
 * @property {Schema} [items]
 * @property {Schema[]} [anyOf]
 * @property {Schema[]} [oneOf]
 */

/** What a workspace may set. It arrives with a cloned repository, so a setting is the user's alone unless listed. */
const WORKSPACE_SETTINGS = new Set([""]);

/** @param {Schema} root */
export function settingsFrom(root) {
  /**
   * VS Code does not follow references, and shows a drop-down only for a plain `enum`.
   * @param {Schema} schema
   * @returns {Schema}
   */
  function inline({ $ref, anyOf, oneOf, ...schema }) {
    if ($ref) return inline({ ...root.$defs?.[$ref.replace("#/$defs/", "")], ...schema });
    const choices = (anyOf ?? oneOf)?.filter(({ type }) => type !== "null").map(inline);
    if (choices?.length === 1) return { ...choices[0], ...schema };
    if (choices?.every((choice) => "const" in choice)) {
      const values = { enum: choices.map((choice) => choice.const) };
      const descriptions = { markdownEnumDescriptions: choices.map((choice) => choice.description ?? "") };
      return { type: "string", ...values, ...descriptions, ...schema };
    }
    const { items, properties, additionalProperties: others } = schema;
    return {
      ...schema,
      anyOf: choices,
      items: items && inline(items),
      additionalProperties: typeof others === "object" ? inline(others) : others,
      properties: properties && Object.fromEntries(Object.entries(properties).map(([key, at]) => [key, inline(at)])),
    };
  }

  const properties = Object.fromEntries(leaves(inline({ properties: root.properties }), []));
  return [{ title: "Sessions and compaction", properties }];
}

/**
 * @param {Schema} schema
 * @param {string[]} path
 * @returns {[string, object][]}
 */
function leaves({ properties, description, ...schema }, path) {
  if (properties) return Object.entries(properties).flatMap(([name, inner]) => leaves(inner, [...path, name]));
  const key = path.join(".");
  const setting = {
    ...schema,
    // Rust's number formats mean nothing to VS Code.
    format: undefined,
    default: schema.default ?? null,
    markdownDescription: description?.replace(/(?<!\n)\n(?!\n)/g, " "),
    scope: WORKSPACE_SETTINGS.has(key) ? "window" : "machine",
  };
  return [[`keepsake.${key}`, setting]];
}
