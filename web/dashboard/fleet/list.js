// One page of pipelines.

import { h } from "../dom.js";
import { ago, count, plural } from "../format.js";
import { emptyState, remedy } from "../notices.js";
import { connectorName, labelsOf, pageButton, pipelineLink, statusBadge, table } from "../parts.js";
import { toggled } from "./labels.js";

/** @typedef {import("../types.js").Pipeline} Pipeline */
/** @typedef {import("../types.js").Survey} Survey */
/** @typedef {import("./filter.js").Filter} Filter */
/** @typedef {import("../types.js").List<Pipeline> & {address: string}} Listing */

export const PAGE_SIZE = 50;
const MOST_CHIPS = 3;

/**
 * @param {Pipeline} pipeline
 * @param {Filter} filter
 */
function chips(pipeline, filter) {
  const labels = labelsOf(pipeline);
  return h(
    "div",
    { class: "chips" },
    labels.slice(0, MOST_CHIPS).map((label) =>
      // The menu of labels serves the keyboard, without three more stops in each row.
      filter.link({ class: "chip", title: label, tabindex: -1 }, toggled(filter, label), label),
    ),
    labels.length > MOST_CHIPS && h("small", { class: "muted" }, `+${labels.length - MOST_CHIPS}`),
  );
}

/**
 * @param {Pipeline} pipeline
 * @param {Filter} filter
 * @param {Survey} survey
 */
function rows(pipeline, filter, survey) {
  const { id, synced_through: through, last_error: error } = pipeline;
  const isThis = (/** @type {{id: string}} */ each) => each.id === id;
  const stale = survey.stale.find(isThis);
  const [drift, warning] = [survey.drifted.some(isThis), survey.warned.some(isThis)];
  const explains = filter.criteria.problem || filter.criteria.status === "error";
  const cause =
    (pipeline.failing_since && error) ||
    (stale && { message: `Stale: ${stale.reason}`, hint: stale.hint });
  return [
    h(
      "tr",
      { "data-key": id },
      h("td", {}, pipelineLink(id)),
      h("td", {}, statusBadge(pipeline, { stale, drift, warning })),
      h("td", { class: "wide-only" }, connectorName(pipeline.destination)),
      h("td", { class: "wide-only" }, chips(pipeline, filter)),
      h(
        "td",
        { class: `number ${stale ? "warn toned" : "muted"}` },
        stale && h("span", { class: "wide-only" }, "stale · "),
        through ? ago(through) : "not yet",
      ),
    ),
    explains &&
      cause &&
      h(
        "tr",
        { class: "note", "data-key": `${id} cause` },
        h("td", { colspan: 5 }, h("p", {}, cause.message), remedy(cause.hint)),
      ),
  ];
}

/**
 * @param {Listing} listing
 * @param {Filter} filter
 * @param {Survey} survey
 */
function pager({ data, has_more: more, address }, filter, survey) {
  const settled = address === filter.address;
  const last = data.at(-1);
  const paged = more || filter.after !== "";
  const shown =
    filter.narrows || !paged
      ? plural(data.length, "pipeline")
      : `${count(data.length)} of ${plural(survey.pipelines.total, "pipeline")}`;
  const known = filter.trail[0] === "" || !filter.after;
  return h(
    "div",
    { class: "card-foot", "data-key": "pager" },
    h(
      "span",
      { class: "muted", role: "status" },
      paged && known && `Page ${filter.trail.length + 1} · `,
      shown,
    ),
    paged &&
      h(
        "div",
        { class: "row" },
        pageButton(
          filter.after && !filter.trail.length ? "First" : "Previous",
          settled && filter.after !== "" && (() => filter.previousPage()),
        ),
        pageButton(
          "Next",
          settled && more && last !== undefined && (() => filter.nextPage(last.id)),
        ),
      ),
  );
}

/**
 * @param {Listing} listing
 * @param {Filter} filter
 * @param {Survey} survey
 */
export function pipelineList(listing, filter, survey) {
  if (!listing.data.length && !filter.after)
    return [emptyState("No pipeline matches", "Try fewer filters, or another search.")];
  return [
    table(
      "pipelines",
      [
        ["Pipeline"],
        ["Status"],
        ["Destination", "wide-only"],
        ["Labels", "wide-only"],
        ["Synced", "number"],
      ],
      listing.data.map((pipeline) => rows(pipeline, filter, survey)),
    ),
    pager(listing, filter, survey),
  ];
}
