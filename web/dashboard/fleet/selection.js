// Which pipelines are ticked: some by id, or all that the filter matches.

import { request } from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";

const LARGEST_PAGE = 1000;

export class Selection {
  /** @type {Set<string>} With `all`, those that are left out. */
  #ids = new Set();
  #all = false;

  /** @param {() => void} changed */
  constructor(changed) {
    this.changed = changed;
  }

  /** @param {string} id */
  has(id) {
    return this.#all !== this.#ids.has(id);
  }

  /**
   * @param {string[]} ids
   * @param {boolean} [all]
   */
  reset(ids = [], all = false) {
    this.#ids = new Set(ids);
    this.#all = all;
    this.changed();
  }

  /**
   * A box that ticks all of `ids`. Call `mendBoxes` once it is in the page.
   * @param {string} label
   * @param {string[]} ids
   */
  box(label, ids) {
    const ticked = ids.filter((id) => this.has(id)).length;
    /** @param {{target: HTMLInputElement}} event */
    const onchange = ({ target }) => {
      for (const id of ids) this.#ids[target.checked === this.#all ? "delete" : "add"](id);
      this.changed();
    };
    const state = ticked === 0 ? "none" : ticked === ids.length ? "all" : "some";
    return h("input", { type: "checkbox", "aria-label": label, "data-ticked": state, onchange });
  }

  /**
   * The ids, fixed now, so that what the user confirms is what is acted on.
   * @param {import("./filter.js").Criteria} criteria
   * @param {AbortSignal} signal
   */
  async resolve(criteria, signal) {
    const [ids, all] = [new Set(this.#ids), this.#all];
    if (!all) return [...ids].sort();
    /** @type {string[]} */
    const found = [];
    for (let more = true; more; ) {
      const query = { ...criteria, limit: LARGEST_PAGE, starting_after: found.at(-1) };
      /** @type {import("../types.js").List<{id: string}>} */
      const page = await request("GET", "/pipelines", { query, signal });
      found.push(...page.data.map(({ id }) => id));
      more = page.has_more;
    }
    return found.filter((id) => !ids.has(id));
  }

  /**
   * @param {number} total How many the filter matches.
   * @param {(name: "pause" | "start" | "verify") => unknown} act
   */
  bar(total, act) {
    const size = this.#all ? total - this.#ids.size : this.#ids.size;
    if (size <= 0) return null;
    return h(
      "div",
      { class: "selection card row", "data-key": "selection", role: "group" },
      h("b", { role: "status" }, `${plural(size, "pipeline")} selected`),
      size < total &&
        h(
          "button",
          { class: "quiet", onclick: () => this.reset([], true) },
          `Select all ${count(total)}`,
        ),
      h("button", { class: "quiet", onclick: () => this.reset() }, "Clear"),
      h(
        "div",
        { class: "row" },
        h("button", { onclick: () => act("pause") }, "Pause"),
        h("button", { onclick: () => act("start") }, "Start"),
        h("button", { onclick: () => act("verify") }, "Verify"),
      ),
    );
  }
}

/**
 * A box that has been clicked no longer follows its `checked` attribute.
 * @param {HTMLElement} root
 */
export function mendBoxes(root) {
  for (const box of root.querySelectorAll("input")) {
    if (!box.dataset.ticked) continue;
    box.checked = box.dataset.ticked === "all";
    box.indeterminate = box.dataset.ticked === "some";
  }
}
