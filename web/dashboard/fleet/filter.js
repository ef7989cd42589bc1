// Which pipelines the fleet lists. It is kept in the address, so that a link can share it.

import { fleetAddress, localLink } from "../parts.js";

/**
 * @typedef {Record<"search" | "status" | "problem" | "credential", string> & {label: string[]}}
 *   Criteria
 */

export class Filter {
  /** @type {Criteria} */
  static NONE = { search: "", status: "", problem: "", credential: "", label: [] };

  /**
   * @param {URLSearchParams} query
   * @param {() => void} changed
   */
  constructor(query, changed) {
    /** @type {Criteria} */
    this.criteria = {
      search: query.get("search") ?? "",
      status: query.get("status") ?? "",
      problem: query.get("problem") ?? "",
      credential: query.get("credential") ?? "",
      label: query.getAll("label"),
    };
    this.after = query.get("starting_after") ?? "";
    /**
     * Where each earlier page began, since the API pages only forwards.
     * @type {string[]}
     */
    this.trail = history.state?.trail ?? [];
    this.changed = changed;
  }

  get search() {
    return this.criteria.search;
  }

  get narrows() {
    return Object.values(this.criteria).some((value) => value.length);
  }

  get query() {
    return { ...this.criteria, starting_after: this.after };
  }

  get address() {
    return fleetAddress(this.query);
  }

  /** @param {Partial<Criteria>} change */
  set(change) {
    // The letters of one search are one step for the back button.
    const refines = Boolean(this.search && change.search);
    this.criteria = { ...this.criteria, ...change };
    this.#go("", [], refines);
  }

  /** @param {string} lastId */
  nextPage(lastId) {
    this.#go(lastId, [...this.trail, this.after]);
  }

  previousPage() {
    this.#go(this.trail.at(-1) ?? "", this.trail.slice(0, -1));
  }

  /**
   * @param {import("../dom.js").Attributes} attributes
   * @param {Partial<Criteria>} change
   * @param {import("../dom.js").Child[]} children
   */
  link(attributes, change, ...children) {
    const href = fleetAddress({ ...this.criteria, ...change });
    return localLink({ ...attributes, href }, () => this.set(change), ...children);
  }

  /**
   * @param {string} after
   * @param {string[]} trail
   */
  #go(after, trail, replace = false) {
    this.after = after;
    this.trail = trail;
    history[replace ? "replaceState" : "pushState"]({ trail }, "", this.address);
    this.changed();
  }
}
