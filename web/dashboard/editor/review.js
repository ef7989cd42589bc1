// What an edit changes, and what that does to the data, for the question before it is saved.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { SIDES, SIDE_TITLES, configOf, connectorOf, propertiesOf, titleOf } from "./connectors.js";
import { describeSchedule } from "./schedules_form.js";
import { defaultNames } from "./stream_list.js";
import { same, toText } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */
/**
 * @typedef {object} Edit
 * @property {Json} before
 * @property {Json} after The answer of a dry run, with its `change`.
 * @property {import("./connectors.js").Connectors} connectors
 * @property {Json[]} credentials
 * @property {Json[] | undefined} catalog
 */

const MOST_NAMES = 12;
const LONGEST_VALUE = 120;

/**
 * The changed keys of a side that its spec marks. A new password shows as no change, and is none.
 * @param {Edit} edit
 * @param {import("./connectors.js").Side} side
 */
function reloadingKeys({ before, after, connectors, credentials }, side) {
  if (before[side].type !== after[side].type) return ["type"];
  const [old, now] = [before, after].map((pipeline) => {
    const own = configOf(pipeline[side]);
    return { ...configOf(credentials.find(({ id }) => id === own.credential_id)), ...own };
  });
  return propertiesOf(connectorOf(connectors[side], after[side].type))
    .filter(([key, schema]) => schema["x-reloads"] && !same(old[key], now[key]))
    .map(([key]) => key);
}

/**
 * @param {Json} pipeline
 * @param {Json[]} catalog
 * @returns {Map<string, Json>}
 */
function entriesOf(pipeline, catalog) {
  const takesDefaults = pipeline.default_streams || !pipeline.streams?.length;
  const defaults = takesDefaults ? defaultNames(catalog) : [];
  /** @type {Json[]} */
  const entries = [...defaults.map((name) => ({ name })), ...(pipeline.streams ?? [])];
  return new Map(entries.map((entry) => [entry.name, entry]));
}

/**
 * @param {Edit} edit
 * @param {Json[]} catalog
 */
function streamChanges(edit, catalog) {
  const [old, now] = [edit.before, edit.after].map((pipeline) => entriesOf(pipeline, catalog));
  const [synced, toSync] = [old, now].map((entries) =>
    [...entries.keys()].filter((name) => entries.get(name)?.enabled !== false),
  );
  const [reload] = edit.after.change.reloads ?? [];
  const reloads = (/** @type {string} */ name) => reload?.all || reload?.streams.includes(name);
  /** @param {string} name */
  function widens(name) {
    const [was, is] = [old.get(name) ?? {}, now.get(name) ?? {}];
    const child = catalog.find((each) => each.name === name && each.metadata?.embedded_at);
    const copied = now.has(name) || now.has(child?.metadata.parent);
    /** @type {string[]} */
    const excluded = was.exclude_fields ?? [];
    const freed = excluded.some((path) => !is.exclude_fields?.includes(path));
    return copied && (freed || (was.fields && !is.fields));
  }
  return {
    widened: [...old.keys()].filter(widens),
    added: toSync.filter((name) => !synced.includes(name)),
    reloaded: toSync.filter((name) => synced.includes(name) && reloads(name)),
    removed: synced.filter((name) => !toSync.includes(name)),
  };
}

/**
 * @param {string[]} names
 * @param {string} fate
 */
function fateOf(names, fate) {
  const rest = names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : "";
  const list = h("span", { class: "mono" }, names.slice(0, MOST_NAMES).join(", "));
  const line = h("p", {}, `${plural(names.length, "stream")} ${fate}: `, list, rest);
  return names.length ? [line] : [];
}

/**
 * @param {Edit} edit
 * @param {string} path
 * @returns {Json} What the spec says of the key at a path of the diff.
 */
function schemaAt({ connectors }, path) {
  const [top, type, key] = path.split(".");
  const side = SIDES.find((each) => each === top);
  return (side && connectorOf(connectors[side], type).schema.properties?.[key]) ?? {};
}

/**
 * Two values that look alike are secrets, or a stored 1.0 that a browser can only send back as 1.
 * @param {Edit} edit
 * @returns {Json[]}
 */
export function changesOf(edit) {
  /** @type {Json[]} */
  const diff = edit.after.change.diff;
  return diff.filter(({ path, from, to }) => !same(from, to) || schemaAt(edit, path)["x-secret"]);
}

/** @param {Edit} edit */
function consequences(edit) {
  const { before, after, catalog } = edit;
  const { widened, added, reloaded, removed } = streamChanges(edit, catalog ?? []);
  const unknown = !catalog && !(before.streams?.length && after.streams?.length);
  const moved = reloadingKeys(edit, "destination").length > 0;
  const fates = unknown
    ? [h("p", {}, "The streams could not be listed, so any of them may be loaded again.")]
    : [
        ...fateOf(widened, "will copy fields that were left out"),
        ...fateOf(reloaded, "will be loaded again"),
        ...fateOf(added, "will be added"),
        ...fateOf(removed, "will no longer be synced, and the rows stay"),
      ];
  return h(
    "div",
    { class: `notice ${fates.length ? "warn" : "neutral"}` },
    moved && h("p", {}, "The destination moves. The old one keeps its rows."),
    moved && h("p", {}, "If the new address leads to the same tables, it reloads nothing."),
    fates,
    !unknown && !reloaded.length && h("p", {}, "No stream will be loaded again."),
    after.desired_status === "paused" && h("p", {}, "The pipeline stays paused."),
  );
}

/**
 * @param {Edit} edit
 * @param {string} path
 */
function titleOfPath({ connectors }, path) {
  const [top, ...rest] = path.split(".");
  const side = SIDES.find((each) => each === top);
  if (!side) return top === "labels" && rest.length ? `Label ${rest.join(".")}` : path;
  const [type, key, inner] = rest;
  if (!key) return SIDE_TITLES[side];
  const connector = connectorOf(connectors[side], type);
  const title = key === "credential_id" ? "Credential" : titleOf(connector, key);
  return `${connector.title}: ${title}${inner ? `, ${inner}` : ""}`;
}

/** @param {Edit} edit */
function scheduleRows({ before, after }) {
  /** @type {string[][]} */
  const [old, now] = [before, after].map(({ schedules = [] }) => schedules.map(describeSchedule));
  return [
    ...old.filter((each) => !now.includes(each)).map((from) => ({ title: "Schedule", from })),
    ...now.filter((each) => !old.includes(each)).map((to) => ({ title: "Schedule", to })),
  ];
}

/**
 * The API counts the list of streams as one value, which is too coarse to read.
 * @param {Edit} edit
 * @param {Json} change
 * @returns {Json[]}
 */
function rowsOf(edit, change) {
  if (change.path === "schedules") return scheduleRows(edit);
  if (change.path !== "streams") return [{ ...change, title: titleOfPath(edit, change.path) }];
  const [old, now] = [edit.before, edit.after].map((pipeline) => entriesOf(pipeline, []));
  const size = (/** @type {Json[] | null} */ list) => (list ? `${list.length} chosen` : "default");
  // The default selection has no entries, so each stream loses its options to it.
  const names = [...(change.to ? now : old).keys()];
  const options = names.flatMap((name) => {
    const [from, to] = [old.get(name) ?? { name }, now.get(name) ?? { name }];
    return Object.keys({ ...from, ...to }).map((key) => ({
      title: key === "exclude_fields" ? `Left out of ${name}` : `${name}: ${key}`,
      from: from[key],
      to: to[key],
    }));
  });
  return [
    { title: "Streams", from: size(change.from), to: size(change.to) },
    ...options,
  ].filter(({ from, to }) => !same(from, to));
}

/** @param {unknown} value */
function shownValue(value) {
  const text = toText(value);
  if (!text) return h("span", { class: "muted" }, value === "" ? "empty" : "not set");
  return h("code", {}, text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text);
}

/** @param {Edit} edit */
export function review(edit) {
  const rows = changesOf(edit)
    .flatMap((change) => rowsOf(edit, change))
    .map(({ title, from, to }) => [
      h("dt", {}, title),
      h("dd", {}, same(from, to) ? "A new secret" : [shownValue(from), " → ", shownValue(to)]),
    ]);
  return h("div", { class: "stack" }, h("dl", { class: "changes" }, rows), consequences(edit));
}
