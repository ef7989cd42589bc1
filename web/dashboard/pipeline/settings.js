// A pipeline's settings, as the daemon shows them: with its secrets hidden.

import { request } from "../api.js";
import { h } from "../dom.js";
import { epoch, utc } from "../format.js";
import { connectorName } from "../parts.js";

/** @typedef {Record<string, {default?: unknown, description?: string}>} Keys Of a JSON Schema. */
/** @typedef {{type: string, config_schema: {properties?: Keys}}} Connector */

/** @param {unknown} value */
const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/**
 * @param {string} title
 * @param {Record<string, unknown>} settings
 * @param {Keys} keys Those that are not set are shown with their defaults.
 */
function group(title, settings, keys = {}) {
  const defaults = Object.keys(keys).filter((key) => "default" in keys[key] && !(key in settings));
  /** @param {string} name */
  const term = (name) => h("dt", { class: "muted", title: keys[name]?.description }, name);
  return h(
    "section",
    {},
    h("h3", {}, title),
    h(
      "dl",
      {},
      Object.entries(settings).map(([name, value]) => [
        term(name),
        h("dd", { class: "mono" }, textOf(value)),
      ]),
      defaults.map((name) => [
        term(name),
        h("dd", { class: "mono muted" }, `${textOf(keys[name].default)} (default)`),
      ]),
    ),
  );
}

/**
 * @typedef {object} Lookups
 * @property {Connector[][]} connectors The sources, and the destinations.
 * @property {Map<string, import("../types.js").Side | null>} credentials Null if it is hidden.
 */

/**
 * @param {string} title
 * @param {import("../types.js").Side} side
 * @param {Connector[] | undefined} connectors
 * @param {Lookups["credentials"]} credentials
 */
function sideGroup(title, side, connectors, credentials) {
  const keys = connectors?.find(({ type }) => type === side.type)?.config_schema.properties;
  const own = side[side.type] ?? {};
  // A credential may set any key, so no default can be claimed without it.
  const lent = own.credential_id ? credentials.get(own.credential_id)?.[side.type] : {};
  return group(`${title}: ${connectorName(side)}`, { ...lent, ...own }, lent && keys);
}

/** @param {import("../types.js").Pipeline} pipeline */
function selectionOf({ streams, default_streams: withDefault }) {
  const names = (streams ?? []).filter(({ enabled }) => enabled !== false).map(({ name }) => name);
  return [...(withDefault || !streams?.length ? ["default"] : []), ...names].join(", ");
}

/**
 * @param {import("../types.js").Pipeline} pipeline
 * @param {Lookups} lookups
 */
function settingsView(pipeline, { connectors: [sources, destinations], credentials }) {
  const { source, destination, streams, generation, created_at, updated_at } = pipeline;
  const tuned = (streams ?? []).filter((stream) => Object.keys(stream).length > 1);
  return h(
    "div",
    { class: "card-body settings" },
    sideGroup("Source", source, sources, credentials),
    sideGroup("Destination", destination, destinations, credentials),
    group("Streams", {
      selection: selectionOf(pipeline),
      ...Object.fromEntries(tuned.map(({ name, ...options }) => [name, options])),
    }),
    group("Pipeline", {
      created: `${utc(epoch(created_at))} UTC`,
      updated: `${utc(epoch(updated_at))} UTC`,
      generation,
      ...Object.fromEntries(
        (pipeline.schedules ?? []).map((schedule, index) => [`schedule ${index + 1}`, schedule]),
      ),
    }),
  );
}

/**
 * @param {import("./pipeline.js").Context} context
 * @returns {import("./pipeline.js").Tab}
 */
export function settingsTab({ signal }) {
  /** @type {Lookups} */
  const lookups = { connectors: [], credentials: new Map() };
  /** @type {string[]} */
  let credentialIds = [];
  /** @param {string} path */
  const get = (path) => request("GET", path, { signal });
  return {
    async load() {
      if (!lookups.connectors.length) {
        const lists = await Promise.all(["/meta/sources", "/meta/destinations"].map(get));
        lookups.connectors = lists.map(({ items }) => items);
      }
      for (const id of credentialIds.filter((each) => !lookups.credentials.has(each)))
        lookups.credentials.set(id, await get(`/credentials/${id}`).catch(() => null));
    },
    view(_, pipeline) {
      const sides = [pipeline.source, pipeline.destination];
      credentialIds = sides.flatMap((side) => side[side.type]?.credential_id ?? []);
      return settingsView(pipeline, lookups);
    },
  };
}
