// The fleet at a glance: counts, and what needs attention.

import { h } from "../dom.js";
import { ago, count, plural } from "../format.js";
import { remedy } from "../notices.js";
import { offerButtons } from "../offers.js";
import { badge, PHASE_TONES, pipelineLink } from "../parts.js";
import { adviceFor } from "../remedies.js";
import { countOf, FILTERS, KINDS } from "./cases.js";

/** @typedef {import("./cases.js").Case} Case */
/** @typedef {import("./cases.js").Kind} Kind */
/** @typedef {import("./fleet.js").Fleet} Fleet */

const MOST_CAUSES = 3;
const MOST_NAMES = 4;
const SINCE_WORDS = { failing: "began", stale: "synced", drift: "found", owing: "", warning: "" };

/** @param {Kind} kind */
const toneOf = (kind) => (kind === "failing" ? "bad" : "warn");

/** @param {Fleet} fleet */
export function tiles({ survey, cases, filter }) {
  const { pipelines } = survey;
  /**
   * @param {string} name
   * @param {number} value
   * @param {string} tone
   * @param {{status?: string, problem?: string}} criteria
   */
  function tile(name, value, tone, { status = "", problem = "" }) {
    const chosen = filter.criteria.status === status && filter.criteria.problem === problem;
    return filter.link(
      { class: `tile ${tone} ${value ? "some" : "none"}`, "aria-current": chosen && "true" },
      { status, problem },
      h("span", {}, name !== "all" && h("i", { class: "dot" }), name),
      h("b", {}, count(value)),
    );
  }

  const phases = /** @type {import("../types.js").Phase[]} */ (Object.keys(PHASE_TONES));
  return h(
    "nav",
    { class: "tiles", "aria-label": "Filter by status" },
    h(
      "div",
      { class: "card" },
      tile("all", pipelines.total, "neutral", {}),
      phases.map((status) => tile(status, pipelines[status], PHASE_TONES[status], { status })),
    ),
    h(
      "div",
      { class: "card problems" },
      KINDS.map((kind) =>
        tile(FILTERS[kind], countOf(survey, cases, kind), toneOf(kind), { problem: FILTERS[kind] }),
      ),
    ),
  );
}

/**
 * A cause, its remedy and its buttons.
 * @param {Case[]} group All have the same cause.
 * @param {Fleet} fleet
 * @param {import("../types.js").Pipeline} [pipeline]
 */
export function causeView(group, { admin, act }, pipeline) {
  const [{ problem, desired = pipeline?.desired_status }] = group;
  const ids = group.map(({ id }) => id);
  const subject = { ids, desired, pipeline, admin };
  return h(
    "div",
    { class: "cause" },
    h("p", {}, problem.message),
    remedy(adviceFor(problem)),
    // A deletion is tried again from its own page.
    desired !== "deleted" && offerButtons(problem, { ...subject, act: (name) => act(name, ids) }),
  );
}

/** @param {Case} each Those with one cause, as a shared key gives, share an entry. */
const causeKey = ({ desired, problem }) =>
  `${desired} ${problem.code} ${problem.message.replace(/req_\w+/g, "")}`;

/**
 * @param {Kind} kind
 * @param {Fleet} fleet
 */
function entries(kind, fleet) {
  const { survey, cases, filter } = fleet;
  const all = [...cases[kind].values()];
  /** @param {Case} each Whether an entry of another kind has its cause. */
  const isTold = ({ id, problem: { code } }) =>
    kind === "stale"
      ? ["failing", "work_owed", cases.warning.get(id)?.problem.code].includes(code)
      : kind === "owing" && cases.failing.has(id);
  const own = all.filter((each) => !isTold(each));
  const groups = [...Map.groupBy(own, causeKey).values()];
  const unnamed = countOf(survey, cases, kind) - all.length;
  const others = groups.slice(MOST_CAUSES).flat().length + unnamed;
  /** @param {string} text */
  const listLink = (text) => filter.link({}, { problem: FILTERS[kind] }, text);

  /** @param {Case[]} group */
  function entry(group) {
    const [{ id, since }] = group;
    return h(
      "li",
      { "data-key": `${kind} ${id}` },
      badge(toneOf(kind), kind),
      h(
        "div",
        { class: "row names" },
        group.slice(0, MOST_NAMES).map((each) => pipelineLink(each.id)),
        group.length > MOST_NAMES && listLink(`and ${count(group.length - MOST_NAMES)} more`),
      ),
      h("small", { class: "muted" }, since && [SINCE_WORDS[kind], " ", ago(since)]),
      causeView(group, fleet),
    );
  }

  return [
    ...groups.slice(0, MOST_CAUSES).map(entry),
    others > 0 &&
      h(
        "li",
        { "data-key": kind },
        badge(toneOf(kind), kind),
        listLink(`${plural(others, "more pipeline")}: list all, with their causes`),
      ),
  ];
}

/** @param {Fleet} fleet */
export function attention(fleet) {
  const items = KINDS.flatMap((kind) => entries(kind, fleet)).filter(Boolean);
  return (
    items.length > 0 &&
    h(
      "section",
      { class: "card attention", "data-key": "attention" },
      h("div", { class: "card-head" }, h("h2", {}, "Needs attention")),
      h("ul", {}, items),
    )
  );
}
