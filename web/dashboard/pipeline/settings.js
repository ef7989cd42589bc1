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

/** @typedef {Record<string, any> | null} Filled A side's settings with its credential's keys. */

/**
 * Resolves to null if the credential cannot be read, as when a token's scope hides it.
 * @param {import("../types.js").Side} side
 * @param {AbortSignal} signal
 * @returns {Promise<Filled>}
 */
export async function filledSettings(side, signal) {
  const own = side[side.type] ?? {};
  if (!own.credential_id) return own;
  return request("GET", `/credentials/${own.credential_id}`, { signal }).then(
    (credential) => ({ ...credential[side.type], ...own }),
    () => null,
  );
}

/**
 * @param {string} title
 * @param {import("../types.js").Side} side
 * @param {Connector[] | undefined} connectors
 * @param {Filled} filled
 */
function sideGroup(title, side, connectors, filled) {
  const keys = connectors?.find(({ type }) => type === side.type)?.config_schema.properties;
  // A credential may set any key, so no default can be claimed without it.
  return group(`${title}: ${connectorName(side)}`, filled ?? side[side.type], filled ? keys : {});
}

/** @param {import("../types.js").Pipeline} pipeline */
function selectionOf({ streams, default_streams: withDefault }) {
  const names = (streams ?? []).filter(({ enabled }) => enabled !== false).map(({ name }) => name);
  return [...(withDefault || !streams?.length ? ["default"] : []), ...names].join(", ");
}

/**
 * @param {import("../types.js").Pipeline} pipeline
 * @param {Connector[][]} connectors The sources, and the destinations.
 * @param {import("./pipeline.js").Context["filled"]} filled
 */
function settingsView(pipeline, [sources, destinations], filled) {
  const { source, destination, streams, generation, created_at, updated_at } = pipeline;
  const tuned = (streams ?? []).filter((stream) => Object.keys(stream).length > 1);
  return h(
    "div",
    { class: "card-body settings" },
    sideGroup("Source", source, sources, filled.source),
    sideGroup("Destination", destination, destinations, filled.destination),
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
export function settingsTab({ signal, filled }) {
  /** @type {Connector[][]} */
  let connectors = [];
  /** @param {string} side */
  const list = async (side) => (await request("GET", `/meta/${side}`, { signal })).items;
  return {
    async load() {
      if (!connectors.length) connectors = await Promise.all(["sources", "destinations"].map(list));
    },
    view: (_, pipeline) => settingsView(pipeline, connectors, filled),
  };
}
