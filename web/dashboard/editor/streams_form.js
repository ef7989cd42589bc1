// The choice of streams: the source's default selection, or some of its catalog.

import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { errorNotice, loadingState } from "../notices.js";
import { invalid, labelled, retitled } from "./fields.js";
import { defaultNames, streamList } from "./stream_list.js";

/** @typedef {import("./connectors.js").Json} Json */

/**
 * @param {Json[] | undefined} stored
 * @param {() => Promise<Json[]>} discover
 * @param {boolean} running Whether the pipeline exists, so that a choice starts from what it has.
 * @param {boolean | undefined} adjustsDefault The pipeline's `default_streams`.
 */
export function streamsForm(stored, discover, running, adjustsDefault) {
  const list = streamList(stored ?? []);
  const state = h("div", { class: "stack" });
  const size = h("span");
  const adjusts = h("input", { type: "checkbox", checked: adjustsDefault });
  const adjusting = labelled({
    path: "default_streams",
    title: "Sync the default selection too",
    help: "The chosen streams then add to it, or change the settings of its streams.",
    control: adjusts,
  });
  const chooser = h("div", { class: "stack", hidden: !stored }, adjusting, state, list.element);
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
        h("small", {}, "Each has its own settings, such as history and fields to leave out."),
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
      const isTouched = adjusts.checked !== Boolean(adjustsDefault);
      const default_streams = isTouched ? adjusts.checked || undefined : adjustsDefault;
      if (chooser.hidden) return { default_streams: adjustsDefault || undefined };
      if (list.entries().length) return { streams: list.entries(), default_streams };
      if (adjusts.checked) return { default_streams };
      throw invalid("streams", "choose at least one stream, or take the default selection");
    },
  };
}
