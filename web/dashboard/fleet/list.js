// One page of pipelines.

import { h } from "../dom.js";
import { ago, count, plural } from "../format.js";
import { emptyState } from "../notices.js";
import { connectorName, labelsOf, pageButton, pipelineLink, statusBadge, table } from "../parts.js";
import { failingCase, FILTERS, KINDS } from "./cases.js";
import { toggled } from "./labels.js";
import { causeView } from "./survey.js";

/** @typedef {import("../types.js").Pipeline} Pipeline */
/** @typedef {import("./fleet.js").Fleet} Fleet */
/** @typedef {import("./filter.js").Filter} Filter */
/** @typedef {import("../types.js").List<Pipeline> & {total: number, address: string}} Listing */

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
 * The problem that the list is filtered by, if it is.
 * @param {Pipeline} pipeline
 * @param {Fleet} fleet
 */
function caseToExplain(pipeline, { cases, filter: { criteria } }) {
  const kind = KINDS.find((each) => FILTERS[each] === criteria.problem);
  const found = kind && kind !== "failing" ? cases[kind].get(pipeline.id) : undefined;
  if (found && found.problem.code !== "failing") return found;
  return (kind || criteria.status === "error") && pipeline.failing_since && failingCase(pipeline);
}

/**
 * @param {Pipeline} pipeline
 * @param {Fleet} fleet
 */
function rows(pipeline, fleet) {
  const { cases, filter, selection, admin } = fleet;
  const { id, synced_through: through } = pipeline;
  const problems = Object.fromEntries(KINDS.map((kind) => [kind, cases[kind].has(id)]));
  const { stale } = problems;
  const cause = caseToExplain(pipeline, fleet);
  return [
    h(
      "tr",
      { "data-key": id },
      admin && h("td", { class: "tick" }, selection.box(`Select ${id}`, [id])),
      h("td", { class: "id" }, pipelineLink(id)),
      h("td", { class: "status" }, statusBadge(pipeline, problems)),
      h("td", { class: "wide-only" }, connectorName(pipeline.destination)),
      h("td", { class: "wide-only" }, chips(pipeline, filter)),
      h(
        "td",
        { class: `number ${stale ? "warn toned" : "muted"}` },
        stale && h("span", { class: "wide-only" }, "stale · "),
        through ? ago(through) : "not yet",
      ),
    ),
    cause &&
      h(
        "tr",
        { class: "note", "data-key": `${id} cause` },
        admin && h("td", { class: "tick" }),
        h("td", { colspan: 5 }, causeView([cause], fleet, pipeline)),
      ),
  ];
}

/**
 * @param {Listing} listing
 * @param {Filter} filter
 */
function pager({ data, has_more: more, total, address }, filter) {
  const settled = address === filter.address;
  const last = data.at(-1);
  const paged = more || filter.after !== "";
  const all = plural(total, filter.narrows ? "matching pipeline" : "pipeline");
  const shown = paged ? `${count(data.length)} of ${all}` : all;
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
 * @param {Fleet} fleet
 */
export function pipelineList(listing, fleet) {
  const { filter, selection, admin } = fleet;
  const ids = listing.data.map(({ id }) => id);
  /** @type {[import("../dom.js").Child, string][]} */
  const ticks = admin ? [[selection.box("Select this page", ids), "tick"]] : [];
  if (!listing.data.length && !filter.after)
    return [emptyState("No pipeline matches", "Try fewer filters, or another search.")];
  return [
    table(
      "pipelines",
      [
        ...ticks,
        ["Pipeline"],
        ["Status", "status"],
        ["Destination", "wide-only"],
        ["Labels", "wide-only"],
        ["Synced", "number"],
      ],
      listing.data.map((pipeline) => rows(pipeline, fleet)),
    ),
    pager(listing, filter),
  ];
}
