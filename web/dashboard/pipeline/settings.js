// A pipeline's settings, as the daemon shows them: with its secrets hidden.

import { h } from "../dom.js";
import { epoch, utc } from "../format.js";
import { connectorName } from "../parts.js";

/**
 * @param {string} title
 * @param {Record<string, unknown>} settings
 */
function group(title, settings) {
  return h(
    "section",
    {},
    h("h3", {}, title),
    h(
      "dl",
      {},
      Object.entries(settings).map(([name, value]) => [
        h("dt", { class: "muted" }, name),
        h("dd", { class: "mono" }, typeof value === "string" ? value : JSON.stringify(value)),
      ]),
    ),
  );
}

/** @param {import("../types.js").Pipeline} pipeline */
function selectionOf({ streams, default_streams: withDefault }) {
  const names = (streams ?? []).filter(({ enabled }) => enabled !== false).map(({ name }) => name);
  return [...(withDefault || !streams?.length ? ["default"] : []), ...names].join(", ");
}

/** @param {import("../types.js").Pipeline} pipeline */
function settingsView(pipeline) {
  const { source, destination, streams, generation, created_at, updated_at } = pipeline;
  const tuned = (streams ?? []).filter((stream) => Object.keys(stream).length > 1);
  return h(
    "div",
    { class: "card-body settings" },
    group(`Source: ${connectorName(source)}`, source[source.type] ?? {}),
    group(`Destination: ${connectorName(destination)}`, destination[destination.type] ?? {}),
    group("Streams", {
      selection: selectionOf(pipeline),
      ...Object.fromEntries(tuned.map(({ name, ...options }) => [name, options])),
    }),
    group("Pipeline", {
      created: `${utc(epoch(created_at))} UTC`,
      updated: `${utc(epoch(updated_at))} UTC`,
      generation,
    }),
  );
}

/** @returns {import("./pipeline.js").Tab} */
export function settingsTab() {
  return { view: (_, pipeline) => settingsView(pipeline) };
}
