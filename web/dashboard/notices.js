// What a view shows beside its data or in place of it: errors, emptiness, waiting, and news.

import { h } from "./dom.js";
import { adviceFor } from "./remedies.js";

/** @typedef {import("./api.js").Problem} Problem */
/** @typedef {"neutral" | "busy" | "good" | "warn" | "bad"} Tone */

const TOAST_MS = 5000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {string} text */
export function toast(text) {
  const line = toasts.appendChild(h("p", {}, text));
  setTimeout(() => line.remove(), TOAST_MS);
}

/**
 * Stays until it is dismissed.
 * @param {string} title
 * @param {Problem[]} problems
 */
export function lastingToast(title, problems) {
  /** @type {HTMLElement} */
  const notice = h(
    "div",
    { class: "notice warn" },
    h("strong", {}, title),
    problems.map((problem) => [h("p", {}, problem.message), remedy(adviceFor(problem))]),
    h("button", { onclick: () => notice.remove() }, "Dismiss"),
  );
  toasts.append(notice);
}

/** @param {string | null | undefined} hint */
export function remedy(hint) {
  return hint ? h("p", { class: "remedy" }, h("b", {}, "Remedy: "), hint) : null;
}

/**
 * An error with its remedy.
 * @param {unknown} error A Problem, or what a request threw.
 * @param {{title?: import("./dom.js").Child, tone?: Tone}} options
 */
export function errorNotice(error, { title, tone = "bad" } = {}) {
  const problem = /** @type {Problem} */ (error);
  return h(
    "div",
    { class: `notice ${tone}` },
    title && h("strong", {}, title),
    h("p", {}, problem.message),
    remedy(adviceFor(problem)),
  );
}

/**
 * @param {string} title
 * @param {string} text
 * @param {import("./dom.js").Child} [action]
 */
export function emptyState(title, text, action) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, text), action);
}

export function loadingState() {
  return h("p", { class: "loading", role: "status" }, "Loading…");
}

/**
 * Fills a view that has nothing to show.
 * @param {string} title
 * @param {string} text
 */
export function deadEnd(title, text) {
  return h(
    "div",
    { class: "card" },
    emptyState(title, text, h("a", { class: "button", href: "#/" }, "All pipelines")),
  );
}
