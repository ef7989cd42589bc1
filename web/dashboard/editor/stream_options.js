// The dialog for one stream's entry: the fields that it leaves out, and its other settings.

import { confirmDialog } from "../dialog.js";
import { h } from "../dom.js";
import { configForm } from "./config_form.js";
import { VERBATIM } from "./fields.js";
import { toText, wordsOf } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */

const MORE = { "x-section": "More settings" };
const TIME = { type: ["string", "integer"], description: "A date in UTC, such as 2026-01-31." };
/** @type {(title: string, description: string, otherwise: boolean) => Json} */
const flag = (title, description, otherwise) => ({
  title,
  description,
  type: "boolean",
  default: otherwise,
});
const SCHEMA = {
  properties: {
    enabled: flag("Sync it", "If not, the rows that it has stay as they are.", true),
    history: flag("Keep history", "Keeps each version of a row. Postgres and SQLite only.", false),
    expand: { ...MORE, title: "Expand", type: "array", description: "Each event costs a request." },
    time_range: {
      ...MORE,
      title: "Only objects created",
      type: "object",
      properties: { gte: { ...TIME, title: "From" }, lt: { ...TIME, title: "Before" } },
    },
    backfill_limit: { ...MORE, title: "Load only this many of the newest", type: "integer" },
    skip_backfill: { ...MORE, ...flag("Skip the first load", "Only follows changes.", false) },
    check_fields: { ...MORE, ...flag("Check paths", "Refuses fields that are not known.", true) },
  },
};

/**
 * Resolves to the entry as the user leaves it.
 * @param {Json} stream
 * @param {Json} entry
 */
export async function askForOptions(stream, entry) {
  const key = (stream.primary_key ?? []).flat();
  const known = Object.keys(stream.json_schema?.properties ?? {}).filter(
    (name) => !key.includes(name) && name !== stream.newer_than_field,
  );
  /** @type {string[]} */
  const before = entry.exclude_fields ?? [];
  const box = (/** @type {string} */ value) =>
    h(
      "label",
      { class: "choice" },
      h("input", { type: "checkbox", name: "path", value, checked: before.includes(value) }),
      h("span", { class: "mono" }, value),
    );
  const deeper = toText(before.filter((path) => !known.includes(path)));
  const options = configForm({ path: "stream", connector: { schema: SCHEMA }, stored: entry });
  await confirmDialog({
    title: `Settings of ${stream.name}`,
    body: [
      h("h3", {}, "Fields to leave out"),
      h("div", { class: "field-boxes" }, known.map(box)),
      h(
        "label",
        { class: "field" },
        h("span", {}, "Fields within fields"),
        h("input", { ...VERBATIM, name: "path", value: deeper }),
        h("small", {}, "Dotted paths, such as address.line1. Separate several with commas."),
      ),
      options.element,
    ],
    confirm: "Use these settings",
    async act(fields) {
      // In another order, the same paths would load the stream again.
      const wanted = wordsOf(fields.getAll("path").join(" "));
      const after = [...new Set([...before.filter((path) => wanted.includes(path)), ...wanted])];
      entry = options.read();
      if (toText(after) !== toText(before)) entry.exclude_fields = after.length ? after : undefined;
    },
  });
  return entry;
}
