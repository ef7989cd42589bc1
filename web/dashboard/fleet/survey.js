// The fleet at a glance: counts, the daemon's own troubles, and what needs attention.

import { h } from "../dom.js";
import { ago, count, plural } from "../format.js";
import { errorNotice, remedy } from "../notices.js";
import { badge, driftProblem, PHASE_TONES, pipelineLink } from "../parts.js";

/** @typedef {import("../types.js").Survey} Survey */
/** @typedef {import("./filter.js").Filter} Filter */

const MOST_CAUSES = 3;
const MOST_NAMES = 4;
const SINCE_WORDS = { failing: "began", stale: "synced", drift: "found", warning: "began" };

/** @param {Survey} survey */
export function daemonLine({ version, workers, jobs }) {
  return h(
    "p",
    { class: "muted small" },
    `syncd ${version}`,
    workers && ` · ${workers.busy} of ${plural(workers.limit, "worker")} busy`,
    jobs.due > 0 && ` · ${plural(jobs.due, "job")} waiting`,
  );
}

/** @param {Survey} survey */
export function troubles(survey) {
  return h(
    "div",
    { class: "stack tight", "data-key": "troubles" },
    survey.troubles.map((trouble) =>
      errorNotice(trouble, { title: ["The daemon had trouble ", ago(trouble.last_seen_at)] }),
    ),
  );
}

/**
 * @param {Survey} survey
 * @param {Filter} filter
 */
export function tiles({ pipelines, problems }, filter) {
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
      tile("failing", problems.failing, "bad", { problem: "failing" }),
      tile("stale", problems.stale, "warn", { problem: "stale" }),
    ),
  );
}

/** @typedef {{id: string, since: string | null, message: string, hint?: string}} Case */

/**
 * @param {"failing" | "stale" | "drift" | "warning"} kind
 * @param {Case[]} cases Longest first. Those with one cause, as a shared key gives, share an entry.
 * @param {number} unlisted How many more there are than the survey names.
 * @param {Filter} filter
 */
function entries(kind, cases, unlisted, filter) {
  const groups = [...Map.groupBy(cases, ({ message }) => message.replace(/req_\w+/g, "")).values()];
  const others = groups.slice(MOST_CAUSES).flat().length + unlisted;
  const mark = () => badge(kind === "failing" ? "bad" : "warn", kind);

  /** @param {Case[]} group */
  function entry(group) {
    const [{ since, message, hint }] = group;
    const ids = group.map(({ id }) => id);
    return h(
      "li",
      { "data-key": `${kind} ${ids[0]}` },
      mark(),
      h(
        "div",
        { class: "row names" },
        ids.slice(0, MOST_NAMES).map(pipelineLink),
        ids.length > MOST_NAMES &&
          h("span", { class: "muted" }, `and ${ids.length - MOST_NAMES} more`),
      ),
      h(
        "small",
        { class: "muted" },
        since && [SINCE_WORDS[kind], " ", ago(since)],
      ),
      h("div", { class: "cause" }, h("p", {}, message), remedy(hint)),
    );
  }

  return [
    ...groups.slice(0, MOST_CAUSES).map(entry),
    others > 0 &&
      h(
        "li",
        { "data-key": kind },
        mark(),
        kind === "failing" || kind === "stale"
          ? filter.link({}, { problem: kind }, plural(others, "more pipeline"))
          : h("span", {}, plural(others, "more pipeline")),
      ),
  ];
}

/**
 * @param {Survey} survey
 * @param {Filter} filter
 */
export function attention({ failing, stale, drifted, warned, problems }, filter) {
  if (![failing, stale, drifted, warned].some((cases) => cases.length)) return null;
  const onlyStale = stale.filter(({ id }) => !failing.some((each) => each.id === id));
  return h(
    "section",
    { class: "card attention", "data-key": "attention" },
    h(
      "div",
      { class: "card-head" },
      h("h2", {}, "Needs attention"),
      h(
        "div",
        { class: "row names" },
        /** @type {const} */ (["failing", "stale"]).map(
          (problem) =>
            problems[problem] > 0 &&
            filter.link({}, { problem }, `List ${count(problems[problem])} ${problem}`),
        ),
      ),
    ),
    h(
      "ul",
      {},
      entries(
        "failing",
        failing.map(({ id, failing_since: since, last_error: error }) => ({
          id,
          since,
          message: error?.message ?? "See its log for the cause.",
          hint: error?.hint,
        })),
        problems.failing - failing.length,
        filter,
      ),
      entries(
        "stale",
        onlyStale.map(({ id, synced_through: since, reason: message, hint }) => ({
          id,
          since,
          message,
          hint,
        })),
        0,
        filter,
      ),
      entries(
        "drift",
        drifted.map(({ id, drift }) => ({ id, since: drift.found_at, ...driftProblem(drift) })),
        0,
        filter,
      ),
      entries(
        "warning",
        warned.map(({ id, warning }) => ({ id, since: null, ...warning })),
        0,
        filter,
      ),
    ),
  );
}
