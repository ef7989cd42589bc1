// The choice of streams: the source's default selection, or some of its catalog.

import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { errorNotice, loadingState } from "../notices.js";
import { invalid, retitled } from "./fields.js";
import { defaultNames, streamList } from "./stream_list.js";

/** @typedef {import("./connectors.js").Json} Json */

/**
 * @param {Json[] | undefined} stored
 * @param {() => Promise<Json[]>} discover
 * @param {boolean} running Whether the pipeline exists, so that a choice starts from what it has.
 * @param {boolean} adjustsDefault The pipeline's `default_streams`.
 */
export function streamsForm(stored, discover, running, adjustsDefault) {
  const list = streamList(stored ?? []);
  const state = h("div", { class: "stack" });
  const size = h("span");
  const chooser = h("div", { class: "stack", hidden: !stored }, state, list.element);
  /** @type {Json[] | undefined} */
  let catalog;
  let asked = 0;

  /** @param {boolean} chosen */
  function radio(chosen) {
    function onchange() {
      chooser.hidden = !chosen;
      if (chosen && !catalog) void load();
    }
    return h("input", { type: "radio", name: "streams", checked: chosen === !!stored, onchange });
  }

  async function load() {
    const turn = ++asked;
    if (!catalog) fill(state, loadingState());
    try {
      const found = await discover();
      if (turn !== asked) return;
      list.show(found);
      if (running && !stored && !catalog) list.choose(defaultNames(found));
      catalog = found;
      size.textContent = `${plural(defaultNames(found).length, "stream")} of ${found.length}. `;
      fill(state);
    } catch (error) {
      if (turn !== asked) return;
      const title = "The streams can be listed once the form above is in order";
      const notice = errorNotice(retitled(error), { title, tone: "warn" });
      const again = h("button", { type: "button", onclick: load }, "List the streams");
      notice.append(h("p", { class: "again" }, again));
      fill(state, notice);
    }
  }

  return {
    element: h(
      "div",
      { class: "stack", "data-field": "streams" },
      h(
        "label",
        { class: "choice" },
        radio(false),
        h("span", {}, "The default selection"),
        h("small", {}, size, "Those that the source may not read are skipped."),
      ),
      h(
        "label",
        { class: "choice" },
        radio(true),
        h("span", {}, "Chosen streams"),
        h(
          "small",
          {},
          adjustsDefault
            ? "They add to the default selection, or adjust it."
            : "One that cannot be read is an error.",
        ),
      ),
      chooser,
    ),
    load,
    catalog: () => catalog,

    /** Another source, or other keys, may have other streams. */
    sourceChanged() {
      if (asked) void load();
    },

    read() {
      if (chooser.hidden) return undefined;
      if (list.entries().length) return list.entries();
      throw invalid("streams", "choose at least one stream, or take the default selection");
    },
  };
}
