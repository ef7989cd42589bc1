// The fields for a connector's keys, made from its spec. See lib/engine/schema.h.

import { h } from "../dom.js";
import { propertiesOf } from "./connectors.js";
import { VERBATIM, labelled } from "./fields.js";
import { choicesOf, fromText, same, toText } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */
/**
 * `read` gives back the very value that it was made with, until the user changes it.
 * @typedef {object} Control
 * @property {HTMLElement} control
 * @property {() => unknown} read
 * @property {import("../dom.js").Child} [aside]
 * @property {string} [help]
 */

const LARGEST_FILE = 1 << 20;

/**
 * @param {Json} schema
 * @param {unknown} stored
 * @returns {Control}
 */
function checkbox(schema, stored) {
  const initial = Boolean(stored ?? schema.default);
  const control = h("input", { type: "checkbox", checked: initial });
  return { control, read: () => (control.checked === initial ? stored : control.checked) };
}

/**
 * @param {Json} schema
 * @param {unknown} stored
 * @param {{required: boolean}} key
 * @returns {Control}
 */
function menu(schema, stored, { required }) {
  const choices = schema.enum ?? [true, false];
  const values = [...new Set([...(required ? [] : [undefined]), ...choices, stored])];
  const absent = "default" in schema ? `Default (${toText(schema.default)})` : "Not set";
  const control = h(
    "select",
    {},
    values.map((value) => h("option", { selected: value === stored }, toText(value) || absent)),
  );
  return { control, read: () => values[control.selectedIndex] };
}

/** @param {HTMLTextAreaElement} area */
function fileButton(area) {
  const picker = h("input", { type: "file", hidden: true, onchange });
  async function onchange() {
    const file = picker.files?.[0];
    if (!file) return;
    area.setCustomValidity(file.size > LARGEST_FILE ? "That file is larger than 1 MiB." : "");
    if (area.reportValidity()) area.value = await file.text();
    area.setCustomValidity("");
    picker.value = "";
    area.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const onclick = () => picker.click();
  return [h("button", { type: "button", class: "link", onclick }, "Read a file…"), picker];
}

/**
 * @param {Json} schema
 * @param {unknown} stored
 */
function textBox(schema, stored) {
  const types = choicesOf(schema).map(({ type }) => type);
  const secret = Boolean(schema["x-secret"]);
  const attributes = { ...VERBATIM, placeholder: toText(secret ? stored : schema.default) };
  if (schema["x-multiline"] || types.includes("object")) {
    const control = h("textarea", { ...attributes, rows: 3, class: secret ? "masked" : "mono" });
    return { control, aside: fileButton(control) };
  }
  const control = h("input", {
    ...attributes,
    ...(secret && { type: "password", autocomplete: "new-password" }),
    inputmode: types.every((type) => type === "integer" || type === "number") && "decimal",
  });
  if (schema["x-within"]) return { control, help: "You may paste the whole address." };
  return { control, help: types.includes("array") ? "Separate several with commas." : "" };
}

/**
 * @param {Json} schema
 * @param {unknown} stored
 * @returns {Control}
 */
function plainText(schema, stored) {
  const box = textBox(schema, stored);
  box.control.value = toText(stored);
  const initial = box.control.value;
  const read = () => (box.control.value === initial ? stored : fromText(box.control.value, schema));
  return { ...box, read };
}

/**
 * The daemon shows a stored secret as a stand-in, and takes that back as "unchanged".
 * @param {Json} schema
 * @param {unknown} initial
 * @param {{stored: unknown, required: boolean}} key
 * @returns {Control}
 */
function secretText(schema, initial, { stored, required }) {
  const box = textBox(schema, stored);
  const typed = () => fromText(box.control.value, schema);
  if (!same(initial, stored)) box.control.value = toText(initial);
  if (stored === undefined) return { ...box, read: typed };

  const onchange = () => (box.control.placeholder = remove.checked ? "" : toText(stored));
  const remove = h("input", { type: "checkbox", checked: initial === undefined, onchange });
  const removal = h("label", { class: "remove", hidden: required }, remove, "Remove");
  onchange();
  return {
    control: box.control,
    aside: [box.aside ?? [], removal].flat(),
    help: `${box.help ?? ""} Left empty, it stays. What you enter replaces all of it.`,
    read: () => typed() ?? (remove.checked ? undefined : stored),
  };
}

/** @param {Json} schema */
function controlFor(schema) {
  if (schema["x-secret"]) return secretText;
  if (schema.type === "boolean" && "default" in schema) return checkbox;
  return schema.enum || schema.type === "boolean" ? menu : plainText;
}

/**
 * @param {string} path
 * @param {string} key
 * @param {Json} schema
 * @param {{initial: unknown, stored: unknown, required: boolean}} state
 */
function keyField(path, key, schema, state) {
  const { control, read, aside, help } = controlFor(schema)(schema, state.initial, state);
  const element = labelled({
    path: `${path}.${key}`,
    title: schema.title ?? key,
    help: [schema.description, help].filter(Boolean).join(" "),
    control,
    aside,
  });
  element.classList.toggle("whole", control.matches("textarea"));
  return { element, read };
}

/**
 * An object with keys of its own. It is absent while all of them are blank.
 * @param {string} path
 * @param {string} key
 * @param {Json} schema
 * @param {{initial: any, stored: any}} state
 * @returns {{element: HTMLElement, read: () => unknown}}
 */
function groupField(path, key, schema, { initial = {}, stored = {} }) {
  const title = schema.title ?? key;
  const keys = configForm({ path: `${path}.${key}`, connector: { schema }, stored, initial });
  return {
    element: h(
      "div",
      { class: "field whole", "data-field": `${path}.${key}`, role: "group", "aria-label": title },
      h("span", {}, title),
      schema.description && h("small", {}, schema.description),
      keys.element,
    ),
    read: () => (Object.keys(keys.read()).length ? keys.read() : undefined),
  };
}

/**
 * @param {object} options
 * @param {string} options.path What the API's errors put before each key.
 * @param {{schema: Json}} options.connector
 * @param {Json} options.stored
 * @param {Json} [options.initial] What the fields start with, if the user has changed that already.
 * @param {(key: string, schema: Json) => boolean} [options.offers] Narrows the keys.
 */
export function configForm({ path, connector, stored, initial = stored, offers = () => true }) {
  /** @type {string[]} */
  const required = connector.schema.required ?? [];
  const fields = propertiesOf(connector)
    .filter(([, schema]) => !schema["x-refused"] && schema["x-shown"] !== "never")
    .filter(([key, schema]) => schema["x-shown"] !== "if-set" || key in initial)
    .filter(([key, schema]) => offers(key, schema))
    .map(([key, schema]) => {
      const values = { initial: initial[key], stored: stored[key] };
      const state = { ...values, required: required.includes(key) };
      const isGroup = schema.properties && !schema["x-secret"];
      const field = (isGroup ? groupField : keyField)(path, key, schema, state);
      return { ...field, key, section: schema["x-section"] ?? "", set: initial[key] !== undefined };
    });
  /** @type {string[]} */
  let supplied = [];

  /** @param {string} title */
  function section(title) {
    const own = fields.filter((field) => field.section === title);
    const set = own.filter((field) => field.set).length;
    const grid = h("div", { class: "fields" }, own.map(({ element }) => element));
    if (!title) return grid;
    const summary = h("summary", {}, title, set > 0 && h("span", { class: "chip" }, `${set} set`));
    return h("details", { class: "section" }, summary, grid);
  }

  const titles = new Set(["", ...fields.map((field) => field.section)]);
  return {
    element: h("div", { class: "config" }, [...titles].map(section)),

    /**
     * Hides these keys and leaves them out, as when a credential has them. What was typed stays.
     * @param {string[]} keys
     */
    supply(keys) {
      supplied = keys;
      for (const field of fields) field.element.hidden = keys.includes(field.key);
    },

    /**
     * Keys that have no field are kept as they are stored.
     * @returns {Json}
     */
    read() {
      const shown = fields.filter(({ key }) => !supplied.includes(key));
      const all = { ...initial, ...Object.fromEntries(shown.map((f) => [f.key, f.read()])) };
      const own = Object.entries(all).filter(([key]) => !supplied.includes(key));
      return Object.fromEntries(own.filter(([, value]) => value !== undefined));
    },
  };
}

/**
 * Empties every secret that was typed, whether or not its element is still on the page.
 * @param {HTMLElement} scope
 */
export function forgetSecrets(scope) {
  for (const each of scope.querySelectorAll("input[type=password], textarea.masked"))
    /** @type {HTMLInputElement} */ (each).value = "";
}
