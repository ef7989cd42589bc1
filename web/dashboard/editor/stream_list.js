// A catalog's streams by group, to search and to tick, and the fields that each leaves out.

import { fill, h } from "../dom.js";
import { matches } from "../search.js";
import { VERBATIM } from "./fields.js";
import { askForOptions } from "./stream_options.js";
import { toText } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */

/** @param {Json[]} catalog */
export const defaultNames = (catalog) =>
  catalog.filter(({ metadata }) => metadata?.default ?? true).map(({ name }) => `${name}`);

/**
 * The largest groups come first.
 * @param {Json[]} streams
 */
function grouped(streams) {
  /** @type {Map<string, Json[]>} */
  const groups = new Map();
  for (const stream of streams) {
    const title = stream.metadata?.group ?? "Other";
    groups.set(title, [...(groups.get(title) ?? []), stream]);
  }
  return [...groups].sort(([, one], [, other]) => other.length - one.length);
}

/** @param {Json[]} stored A pipeline's `streams`. */
export function streamList(stored) {
  // An entry outlives its tick, so that ticking it again brings its options back.
  const entries = new Map(stored.map((entry) => [entry.name, entry]));
  const chosen = new Set(entries.keys());
  const chosenNames = () => [...entries.keys()].filter((name) => chosen.has(name));
  const search = h("input", {
    ...VERBATIM,
    type: "search",
    placeholder: "Search streams",
    "aria-label": "Search streams",
    oninput: onsearch,
  });
  const total = h("span", { class: "muted", role: "status" });
  const body = h("div", { class: "stream-groups" });
  const nothing = h("p", { class: "muted no-match" }, "No stream matches.");
  const clear = h("button", { type: "button", onclick: () => tick([...chosen], false) }, "Clear");
  /** @type {string[]} */
  let defaults = [];
  const addDefaults = h("button", { type: "button", onclick: tickDefaults }, "Add the default");
  const element = h(
    "div",
    { class: "stream-list" },
    h("div", { class: "row" }, search, total, addDefaults, clear),
    body,
  );
  /** @type {ReturnType<typeof group>[]} */
  let groups = [];

  /** @param {Event} event */
  function onsearch(event) {
    event.stopPropagation(); // it changes nothing in the pipeline
    refresh();
    for (const each of groups) each.unfold();
  }

  /**
   * @param {string[]} names
   * @param {boolean} ticked
   */
  function tick(names, ticked) {
    for (const name of names) {
      if (!entries.has(name)) entries.set(name, { name });
      if (ticked) chosen.add(name);
      else chosen.delete(name);
    }
    refresh();
  }

  function tickDefaults() {
    tick(defaults, true);
    for (const each of groups) each.unfold();
  }

  function refresh() {
    nothing.hidden = groups.map((each) => each.refresh(search.value)).includes(true);
    total.textContent = `${chosen.size} chosen`;
    element.hidden = !groups.length;
  }

  /** @param {Json} stream */
  function row(stream) {
    const { name, metadata: { parent, embedded_at: embedded } = {} } = stream;
    /** @type {HTMLInputElement} */
    const box = h("input", { type: "checkbox", onchange: () => tick([name], box.checked) });
    const options = h("span", { class: "chip" });
    const fields = h("button", { type: "button", class: "link", onclick });
    const cost = parent && !embedded && `a request for each ${parent}`;

    async function onclick() {
      entries.set(name, await askForOptions(stream, entries.get(name) ?? { name }));
      refresh();
      line.dispatchEvent(new Event("input", { bubbles: true }));
    }

    const line = h(
      "li",
      { "data-stream": name },
      h("label", { class: "choice" }, box, h("span", { class: "mono" }, name)),
      cost && h("span", { class: "chip cost" }, cost),
      options,
      fields,
    );
    return {
      name,
      line,
      refresh() {
        const { exclude_fields: left = [], ...rest } = entries.get(name) ?? {};
        box.checked = chosen.has(name);
        // The API's errors name a stream by its place in the list.
        if (box.checked) line.dataset.field = `streams[${chosenNames().indexOf(name)}]`;
        else delete line.dataset.field;
        options.textContent =
          rest.enabled === false
            ? "not synced"
            : toText(Object.keys(rest).filter((key) => key !== "name"));
        options.hidden = !box.checked || !options.textContent;
        fields.textContent = left.length ? `${left.length} left out…` : "Settings…";
        fields.ariaLabel = `${fields.textContent} of ${name}`;
        fields.hidden = !box.checked;
      },
    };
  }

  /**
   * @param {string} title
   * @param {Json[]} streams
   */
  function group(title, streams) {
    const rows = streams.map(row);
    const matching = () => rows.filter(({ line }) => !line.hidden).map(({ name }) => name);
    const ticked = () => rows.filter(({ name }) => chosen.has(name)).length;
    const onchange = () => tick(matching(), box.checked);
    /** @type {HTMLInputElement} */
    const box = h("input", { type: "checkbox", "aria-label": `All of ${title}`, onchange });
    const count = h("span", { class: "muted" });
    const details = h(
      "details",
      {},
      h("summary", {}, title, count),
      h("ul", {}, rows.map(({ line }) => line)),
    );
    const section = h("div", { class: "stream-group" }, box, details);
    return {
      section,
      unfold: () => (details.open = search.value.trim() !== "" || ticked() > 0),

      /**
       * @param {string} typed
       * @returns {boolean} Whether any stream matches.
       */
      refresh(typed) {
        for (const each of rows) {
          each.line.hidden = !matches(typed, `${title} ${each.name}`);
          each.refresh();
        }
        box.checked = matching().every((name) => chosen.has(name));
        box.indeterminate = !box.checked && matching().some((name) => chosen.has(name));
        count.textContent = `${ticked()} of ${rows.length}`;
        section.hidden = !matching().length;
        return !section.hidden;
      },
    };
  }

  let shown = "";

  /**
   * A chosen stream that the catalog lacks is listed too, or it could not be taken out.
   * @param {Json[]} catalog
   */
  function show(catalog) {
    // Drawing it again would take the focus from a user who has gone on to the list.
    if (shown === (shown = JSON.stringify(catalog))) return;
    defaults = defaultNames(catalog);
    const unknown = [...chosen].filter((name) => !catalog.some((each) => each.name === name));
    groups = grouped([...catalog, ...unknown.map((name) => ({ name }))]).map(([title, streams]) =>
      group(title, streams),
    );
    fill(body, groups.map(({ section }) => section), nothing);
    refresh();
    for (const each of groups) each.unfold();
  }

  show([]);
  return {
    element,
    show,
    choose: (/** @type {string[]} */ names) => tick(names, true),
    entries: () => [...entries.values()].filter(({ name }) => chosen.has(name)),
  };
}
