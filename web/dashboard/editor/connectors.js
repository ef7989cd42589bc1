// What the daemon says of its connectors and credentials.

import { request } from "../api.js";

/** @typedef {Record<string, any>} Json */
/** @typedef {"source" | "destination"} Side */
/** @typedef {{type: string, title: string, schema: Json}} Connector */
/** @typedef {Record<Side, Connector[]>} Connectors */

/** @type {Side[]} */
export const SIDES = ["source", "destination"];
export const SIDE_TITLES = { source: "Source", destination: "Destination" };

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Connectors>}
 */
export async function loadConnectors(signal) {
  const [source, destination] = await Promise.all(
    SIDES.map(async (side) => {
      const { items } = await request("GET", `/meta/${side}s`, { signal });
      return items.map((/** @type {Json} */ { type, config_schema: schema }) => ({
        type,
        title: schema.title ?? type,
        schema,
      }));
    }),
  );
  return { source, destination };
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Json[]>}
 */
export async function loadCredentials(signal) {
  /** @type {Json[]} */
  const all = [];
  for (let more = true; more; ) {
    const query = { limit: 1000, starting_after: all.at(-1)?.id };
    const page = await request("GET", "/credentials", { query, signal });
    all.push(...page.data);
    more = page.has_more;
  }
  return all;
}

/**
 * The keys of a source, a destination or a credential.
 * @param {Json | undefined} holder
 * @returns {Json}
 */
export const configOf = (holder) => holder?.[holder.type] ?? {};

/**
 * @param {Connector[]} connectors
 * @param {string} type
 * @returns {Connector} With no keys, if its program is gone.
 */
export const connectorOf = (connectors, type) =>
  connectors.find((each) => each.type === type) ?? { type, title: type, schema: {} };

/**
 * @param {{schema: Json}} connector
 * @returns {[string, Json][]}
 */
export const propertiesOf = ({ schema }) => Object.entries(schema.properties ?? {});

/**
 * @param {Connector} connector
 * @param {string} key
 * @returns {string}
 */
export const titleOf = ({ schema }, key) => schema.properties?.[key]?.title ?? key;

/** @param {Connector} connector */
export const takesCredential = (connector) =>
  connector.schema["x-remote"] && propertiesOf(connector).some(([, each]) => each["x-secret"]);
