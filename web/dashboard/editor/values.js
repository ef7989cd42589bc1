// Between JSON values and what people type.

/** @typedef {import("./connectors.js").Json} Json */

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/**
 * @param {unknown} value
 * @returns {value is Json}
 */
export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * The alternatives of a schema, each with one type.
 * @param {Json} schema
 * @returns {Json[]}
 */
export function choicesOf(schema) {
  return (schema.anyOf ?? schema.oneOf ?? [schema]).flatMap((/** @type {Json} */ choice) =>
    [choice.type ?? "string"].flat().map((type) => ({ ...choice, type })),
  );
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function toText(value) {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value) && value.every((item) => typeof item === "string"))
    return value.join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/**
 * The items of a list, whether it was typed or pasted from JSON or from a column.
 * @param {string} text
 */
export const wordsOf = (text) => text.split(/[\s,"[\]]+/).filter(Boolean);

/** @param {string} text */
function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The value that `typed` stands for, or undefined if it is blank. Text of none of the schema's
 * types stays text, so that the daemon refuses it together with the other mistakes.
 * @param {string} typed
 * @param {Json} schema
 * @returns {unknown}
 */
export function fromText(typed, schema) {
  // Text that was copied from a page can end in a space of no width.
  const text = typed.replace(/^[\s\u200b]+|[\s\u200b]+$/g, "");
  if (!text) return undefined;

  const within = schema["x-within"] && new RegExp(schema["x-within"]).exec(text)?.[1];
  if (within) return within;

  const choices = choicesOf(schema);
  const ofType = (/** @type {string} */ type) =>
    choices.find((each) => each.type === type && !each.enum);
  const named = [...choices.flatMap((each) => each.enum ?? [])]
    .concat(ofType("boolean") ? [true, false] : [])
    .find((value) => [`${value}`, `"${value}"`].some((each) => sameLetters(each, text)));
  const json = parseJson(text);
  const list = ofType("array");

  if (named !== undefined) return named;
  if (NUMBER.test(text) && Number.isFinite(+text) && ofType("number")) return +text;
  if (NUMBER.test(text) && Number.isInteger(+text) && ofType("integer")) return +text;
  if ((isObject(json) && ofType("object")) || (Array.isArray(json) && list)) return json;
  if (list && (wordsOf(text).length > 1 || !ofType("string")))
    return wordsOf(text).map((word) => fromText(word, list.items ?? {}));
  if (list && wordsOf(text).length) return wordsOf(text)[0];
  return text;
}

/**
 * @param {string} one
 * @param {string} other
 */
const sameLetters = (one, other) => one.toLowerCase() === other.toLowerCase();

/**
 * Equality of JSON values, where the order of keys does not count and undefined is absent.
 * @param {unknown} one
 * @param {unknown} other
 */
export function same(one, other) {
  /** @type {(key: string, value: unknown) => unknown} */
  const sorted = (_, value) =>
    isObject(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return JSON.stringify(one, sorted) === JSON.stringify(other, sorted);
}
