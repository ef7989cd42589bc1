// Small pieces that both the fleet and a pipeline's page show.

import { queryString } from "./api.js";
import { h } from "./dom.js";
import { plural } from "./format.js";

/** @typedef {import("./notices.js").Tone} Tone */
/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<import("./types.js").Phase, Tone>} */
export const PHASE_TONES = {
  ready: "good",
  backfill: "busy",
  setup: "busy",
  paused: "neutral",
  error: "bad",
  teardown: "neutral",
};

/** @type {Record<string, string>} */
const CONNECTOR_NAMES = {
  stripe: "Stripe",
  postgres: "Postgres",
  sqlite: "SQLite",
  google_sheets: "Google Sheets",
};

/** @param {import("./types.js").Side} side */
export const connectorName = ({ type }) => CONNECTOR_NAMES[type] ?? type;

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/**
 * The status, and any change that is under way, in the words of syncctl.
 * @param {import("./types.js").Standing} pipeline
 * @param {{stale?: unknown, drift?: unknown, owing?: unknown, warning?: unknown}} problems
 *   Any takes the green away.
 */
export function statusBadge({ status, desired_status: desired, failing_since: failing }, problems) {
  if (desired === "paused" && status !== "paused") return badge("neutral", `${status} (pausing)`);
  if (desired === "active" && status === "paused") return badge("busy", "paused (starting)");
  if (failing && status !== "error" && status !== "paused")
    return badge("warn", `${status} (retrying)`);
  const kinds = /** @type {const} */ (["stale", "drift", "owing", "warning"]);
  const problem = kinds.find((kind) => problems[kind]);
  if (problem && status === "ready") return badge("warn", `ready (${problem})`);
  return badge(PHASE_TONES[status], status);
}

/** @param {import("./types.js").Drift} drift */
export const driftProblem = ({ rows }) => ({
  code: "drift",
  message: `A verify found ${plural(rows, "row")} to differ from Stripe.`,
});

/** @param {import("./types.js").Staleness} stale */
export const staleProblem = ({ code, reason, hint }) => ({ code, message: reason, hint });

/** @param {string} id */
export const pipelineLink = (id) => h("a", { class: "name", href: `#/pipelines/${id}` }, id);

/** @param {import("./api.js").Query} filter */
export const fleetAddress = (filter) => `#/${queryString(filter)}`;

/** @param {import("./types.js").Pipeline} pipeline */
export const labelsOf = ({ labels = {} }) => Object.entries(labels).map((pair) => pair.join("="));

/**
 * A link that the view follows by itself, so that focus and scrolling stay as they are.
 * @param {import("./dom.js").Attributes & {href: string}} attributes
 * @param {() => void} follow
 * @param {Child[]} children
 */
export function localLink(attributes, follow, ...children) {
  /** @param {MouseEvent} event */
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow();
  }
  return h("a", { ...attributes, onclick }, ...children);
}

/**
 * Turns a page, and shows its top.
 * A button with no `act` is dimmed, but keeps the focus, which a disabled one would lose.
 * @param {string} text
 * @param {(() => void) | false} act
 */
export function pageButton(text, act) {
  /** @param {{currentTarget: Element}} event */
  function onclick({ currentTarget }) {
    if (!act) return;
    const card = currentTarget.closest(".card");
    if (card && card.getBoundingClientRect().top < 0) card.scrollIntoView();
    act();
  }
  return h("button", { "aria-disabled": !act && "true", onclick }, text);
}

/**
 * Buttons of which one is pressed.
 * @param {string} label
 * @param {string[]} names
 * @param {string} chosen
 * @param {(name: string) => void} choose
 */
export function segments(label, names, chosen, choose) {
  return h(
    "div",
    { class: "segments", role: "group", "aria-label": label },
    names.map((name) =>
      h("button", { "aria-pressed": String(name === chosen), onclick: () => choose(name) }, name),
    ),
  );
}

/**
 * @param {string} name A class for the table.
 * @param {[Child, string?][]} columns Each one's heading and class.
 * @param {Child} rows
 */
export function table(name, columns, rows) {
  return h(
    "table",
    { class: name, "data-key": name },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map(([heading, style]) => h("th", { class: style }, heading)),
      ),
    ),
    h("tbody", {}, rows),
  );
}

/**
 * @param {string} label
 * @param {string} value Only until the user types.
 * @param {(text: string) => void} typed
 */
export function searchBox(label, value, typed) {
  return h(
    "div",
    { class: "search", "data-key": "search" },
    h("input", {
      type: "search",
      value,
      maxlength: 256,
      placeholder: label,
      "aria-label": label,
      "aria-keyshortcuts": "/",
      oninput: (event) => typed(event.target.value.trim()),
    }),
    h("kbd", { class: "wide-only", "aria-hidden": "true" }, "/"),
  );
}
