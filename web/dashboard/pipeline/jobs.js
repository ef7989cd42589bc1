// What the last verify and the last resync found.

import { h } from "../dom.js";
import { ago, count, epoch, plural, utc } from "../format.js";
import { emptyState, errorNotice } from "../notices.js";
import { badge, table } from "../parts.js";
import { differences, verdictOf } from "../verdict.js";
import { noteRow } from "./streams.js";

/** @typedef {import("../types.js").Job} Job */
/** @typedef {import("../types.js").Finding} Finding */
/** @typedef {import("../types.js").Tally} Tally */

/** @type {Tally[]} */
const TALLIES = ["checked", "missing", "different", "extra", "remaining"];

/** @type {Record<string, string>} */
const STATUS_STYLES = { completed: "muted", errored: "bad toned" };

/** @param {import("../types.js").PipelineStatus} status */
export const jobUnderWay = ({ verify, resync }) =>
  [verify, resync].find((job) => job && !job.finished_at);

/** @param {Job} job */
export function jobName({ kind, request }) {
  if (kind === "resync") return "Resync";
  return request.repair ? "Verify and repair" : "Verify";
}

/** @param {Job} job */
export function scope({ request: { streams, time_range: range } }) {
  return [
    streams ? plural(streams.length, "stream") : "all streams",
    range?.gte && `created from ${utc(epoch(range.gte))}`,
    range?.lt && `created before ${utc(epoch(range.lt))}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** @param {Finding} finding */
function samples(finding) {
  const kinds = Object.entries(finding.samples ?? {}).filter(([, ids]) => ids.length);
  return (
    kinds.length > 0 &&
    h(
      "details",
      {},
      h("summary", { class: "muted" }, "Sample ids"),
      kinds.map(([kind, ids]) => h("p", {}, `${kind}: `, h("code", {}, ids.join(" ")))),
    )
  );
}

/** @param {Job} job */
function findingsTable({ kind, streams }) {
  const tallies = kind === "verify" ? TALLIES : [];
  const weight = (/** @type {Finding} */ finding) =>
    finding.status === "completed" ? differences(finding) : Number.MAX_VALUE;
  // A resync has nothing to say of a stream that went well.
  const findings = Object.entries(streams ?? {})
    .filter(([, { status, message }]) => tallies.length || message || status !== "completed")
    .sort(([a], [b]) => a.localeCompare(b))
    .sort(([, a], [, b]) => weight(b) - weight(a));
  return (
    findings.length > 0 &&
    h(
      "div",
      { class: "scrolls" },
      table(
        "findings",
        [
          ["Stream"],
          ["Status"],
          ...tallies.map((tally) => /** @type {[string, string]} */ ([tally, "number"])),
        ],
        findings.map(([name, finding]) => [
          h(
            "tr",
            { "data-key": name },
            h("td", { class: "mono" }, name),
            h("td", { class: STATUS_STYLES[finding.status] ?? "warn toned" }, finding.status),
            tallies.map((tally) =>
              h(
                "td",
                { class: `number ${finding[tally] ? "" : "muted"}`, "data-tally": tally },
                count(finding[tally] ?? 0),
              ),
            ),
          ),
          noteRow(name, finding, tallies.length + 2, samples(finding)),
        ]),
      ),
    )
  );
}

/** @param {Job} job */
function jobView(job) {
  const { tone, text } = verdictOf(job);
  return h(
    "section",
    { class: "result", "data-key": job.kind },
    h(
      "div",
      { class: "card-head" },
      h("div", { class: "row" }, h("h2", {}, jobName(job)), badge(tone, text)),
      h(
        "span",
        { class: "muted small" },
        scope(job),
        job.finished_at && [" · ended ", ago(job.finished_at)],
      ),
    ),
    job.last_error &&
      h(
        "div",
        { class: "card-body" },
        errorNotice(job.last_error, { tone: job.state === "failed" ? "bad" : "neutral" }),
      ),
    findingsTable(job),
  );
}

/** @returns {import("./pipeline.js").Tab} */
export function jobsTab() {
  return {
    view: ({ verify, resync }) => [
      verify
        ? jobView(verify)
        : emptyState(
            "No recent verify",
            "A verify compares every row with Stripe, field by field.",
          ),
      resync && jobView(resync),
    ],
  };
}
