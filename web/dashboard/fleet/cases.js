// The problems in GET /status, in one shape, and indexed: thousands may be stale at once.

import { plural } from "../format.js";
import { driftProblem, staleProblem } from "../parts.js";

/** @typedef {import("../api.js").Problem} Problem */
/** @typedef {"failing" | "stale" | "drift" | "owing" | "warning"} Kind */
/** @typedef {{id: string, since: string | null, desired?: string, problem: Problem}} Case */
/** @typedef {Record<Kind, Map<string, Case>>} Cases By pipeline, the oldest first. */

/**
 * Each kind's value of the filter `problem`, in the order in which they are shown.
 * @type {Record<Kind, string>}
 */
export const FILTERS = {
  failing: "failing",
  stale: "stale",
  drift: "drifted",
  owing: "owing",
  warning: "warned",
};
export const KINDS = /** @type {Kind[]} */ (Object.keys(FILTERS));

/** @param {import("../types.js").Survey["failing"][number]} pipeline */
export const failingCase = ({ id, failing_since: since, desired_status: desired, last_error }) => ({
  id,
  since,
  desired,
  problem: last_error ?? { code: "failing", message: "See its log for the cause." },
});

/**
 * @param {import("../types.js").Survey} survey It names only the first few that are failing.
 * @returns {Cases}
 */
export function casesOf({ failing, stale, drifted, owing, warned }) {
  /** @param {Case[]} cases */
  const byId = (cases) => new Map(cases.map((each) => [each.id, each]));
  return {
    failing: byId(failing.map(failingCase)),
    stale: byId(
      stale.map((each) => ({
        id: each.id,
        since: each.synced_through,
        problem: staleProblem(each),
      })),
    ),
    drift: byId(
      drifted.map(({ id, drift }) => ({ id, since: drift.found_at, problem: driftProblem(drift) })),
    ),
    owing: byId(
      owing.map(({ id, count }) => ({
        id,
        since: null,
        problem: { code: "work_owed", message: `It owes ${plural(count, "piece")} of work.` },
      })),
    ),
    warning: byId(warned.map(({ id, warning }) => ({ id, since: null, problem: warning }))),
  };
}

/**
 * @param {import("../types.js").Survey} survey
 * @param {Cases} cases
 * @param {Kind} kind
 */
export const countOf = (survey, cases, kind) =>
  kind === "failing" ? survey.problems.failing : cases[kind].size;
