// Lays one user's edit of a pipeline over another's.

import { isObject, same } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */

/** The lists of which two users can each add and remove items. Any other list is one value. */
const SETS = ["exclude_fields", "expand", "schedules", "connected_accounts"];

/**
 * @param {unknown[]} list
 * @param {unknown[]} others
 */
const without = (list, others) => list.filter((item) => !others.some((each) => same(each, item)));

/**
 * An object's values by key, or those of a list of named things by name; otherwise null.
 * @param {unknown} value
 * @returns {Map<string, any> | null}
 */
function partsOf(value) {
  if (isObject(value)) return new Map(Object.entries(value));
  return Array.isArray(value) && value.every((item) => item?.name)
    ? new Map(value.map((item) => [item.name, item]))
    : null;
}

/**
 * `theirs`, with the changes that lead from `base` to `mine`. In a conflict, mine wins.
 * @param {any} base
 * @param {any} mine
 * @param {any} theirs
 * @param {string} [name] The key that holds them.
 * @returns {any}
 */
function merge(base, mine, theirs, name = "") {
  if (same(base, mine)) return theirs;
  if (same(base, theirs)) return mine;
  const lists = [base ?? [], mine ?? [], theirs ?? []];
  if (SETS.includes(name) && lists.every(Array.isArray)) {
    const [old, own, others] = lists;
    const items = [...without(others, without(old, own)), ...without(own, [...old, ...others])];
    return items.length ? items : undefined;
  }

  const [old, own, others] = [base, mine, theirs].map(partsOf);
  // The keys of one connector mean nothing to another.
  const otherConnector = isObject(mine?.[mine?.type]) && mine.type !== theirs?.type;
  if (!own || !others || otherConnector) return mine;

  const merged = [...new Set([...others.keys(), ...own.keys()])]
    .map((key) => [key, merge(old?.get(key), own.get(key), others.get(key), key)])
    .filter(([, value]) => value !== undefined);
  return Array.isArray(mine) ? merged.map(([, value]) => value) : Object.fromEntries(merged);
}

/**
 * The fields and streams that the other user has just left out stay out, even if this one has
 * dropped the stream's entry: the default selection, or a parent's copy, would bring them back.
 * @param {Json} base
 * @param {Json} mine
 * @param {Json} theirs
 * @returns {Json}
 */
export function mergePipelines(base, mine, theirs) {
  const merged = merge(base, mine, theirs);
  const [old, kept] = [base, merged].map(({ streams }) => partsOf(streams ?? []));
  const hasDefaults = !merged.streams?.length || merged.default_streams;
  /** @type {Json[]} */
  const entries = theirs.streams ?? [];
  /** @param {Json} entry */
  const isJustStopped = ({ name, enabled }) =>
    hasDefaults && enabled === false && old?.get(name)?.enabled !== false;
  const dropped = entries
    .filter(({ name }) => !kept?.has(name))
    .map(({ name, fields, exclude_fields: excluded = [], check_fields, enabled }) => {
      const before = old?.get(name) ?? {};
      const added = without(excluded, before.exclude_fields ?? []);
      return {
        name,
        fields: same(fields, before.fields) ? undefined : fields,
        exclude_fields: added.length ? added : undefined,
        check_fields,
        enabled: hasDefaults ? enabled : false,
      };
    })
    .filter((entry) => entry.fields || entry.exclude_fields || isJustStopped(entry));
  if (!dropped.length) return merged;
  const streams = [...(merged.streams ?? []), ...dropped];
  return { ...merged, streams, default_streams: hasDefaults };
}
