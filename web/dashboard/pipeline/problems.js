// The notices at the top of a pipeline's page: what is wrong, under way, or has just ended.

import { now } from "../clock.js";
import { h } from "../dom.js";
import { ago, count, epoch, percent, plural, until } from "../format.js";
import { errorNotice, remedy } from "../notices.js";
import { offerButtons } from "../offers.js";
import { driftProblem, staleProblem } from "../parts.js";
import { adviceFor } from "../remedies.js";
import { named, verdictOf } from "../verdict.js";
import { cancelJob, repair, subjectOf } from "./actions.js";
import { jobName, jobUnderWay, scope } from "./jobs.js";

/** @typedef {import("../api.js").Problem} Problem */
/** @typedef {import("../types.js").Job} Job */
/** @typedef {import("../types.js").Pipeline} Pipeline */
/** @typedef {import("../types.js").PipelineStatus} PipelineStatus */
/** @typedef {import("./pipeline.js").Context} Context */
/** @typedef {import("../offers.js").Subject} Subject */

const RESULT_SECONDS = 24 * 3600;
const MOST_OWED = 5;

/**
 * @param {Problem} problem
 * @param {Subject} subject
 * @param {{key: string, title: import("../dom.js").Child, tone?: "warn" | "bad",
 *   more?: import("../remedies.js").Offer[]}} options
 */
function problemNotice(problem, subject, { key, title, tone = "warn", more = [] }) {
  const notice = errorNotice(problem, { title, tone });
  notice.dataset.key = key;
  notice.append(offerButtons(problem, subject, ...more) || "");
  return notice;
}

/**
 * @param {PipelineStatus} status
 * @param {Subject} subject
 */
function failure(status, subject) {
  const { desired_status: desired, last_error: error, failing_since: since } = status;
  if (!error) return null;
  const blocked = status.status === "error";
  const title = {
    active: blocked ? "It needs your help" : "It is failing, and tries again by itself",
    paused:
      error.code === "store_restored"
        ? "The daemon has paused it"
        : "It was failing when it was paused",
    deleted: "It cannot be deleted yet",
  }[desired];
  return problemNotice(error, subject, {
    key: "failure",
    title: [title, since && h("small", {}, " · began ", ago(since))],
    tone: blocked ? "bad" : "warn",
    more: ["retry"],
  });
}

/**
 * @param {PipelineStatus} status
 * @param {Subject} subject
 */
function owedWork({ owed, desired_status: desired, last_error: failed }, subject) {
  if (!owed.length) return null;
  const total = owed.reduce((sum, line) => sum + line.count, 0);
  // The failure's notice may have given a remedy already.
  const errors = owed.flatMap(({ error }) => (failed && error.hint === failed.hint ? [] : error));
  const causes = new Map(errors.map((error) => [`${error.code} ${error.hint}`, error]));
  return h(
    "div",
    { class: "notice warn", "data-key": "owed" },
    h("strong", {}, `It owes ${plural(total, "piece")} of work`),
    h("p", {}, "This work was refused. Its streams do not count as synced until it is done."),
    h(
      "ul",
      {},
      owed.slice(0, MOST_OWED).map((line) =>
        h(
          "li",
          {},
          line.stream && [h("code", {}, line.stream), ": "],
          line.what,
          line.count > 1 && ` and ${count(line.count - 1)} more`,
          `, in ${line.account_id}: ${line.error.message}`,
          h(
            "small",
            { class: "muted" },
            " · refused ",
            ago(line.since),
            desired === "active" && [" · next try ", until(line.retry_at)],
          ),
        ),
      ),
      owed.length > MOST_OWED &&
        h("li", {}, `And more, in ${named([...new Set(owed.slice(MOST_OWED).map(placeOf))])}.`),
    ),
    [...causes.values()].slice(0, MOST_OWED).map((error) => remedy(adviceFor(error))),
    errors.length > 0 && offerButtons(errors[0], subject, "retry"),
  );
}

/** @param {import("../types.js").Owed} line */
const placeOf = (line) => line.stream ?? line.account_id;

/**
 * @param {Context} context
 * @param {Job} job
 */
function jobProgress(context, job) {
  return h(
    "div",
    { class: "notice busy job", "data-key": "job" },
    h("strong", {}, `${jobName(job)}: ${percent(job.fraction)}`),
    context.admin && h("button", { onclick: () => cancelJob(context, job) }, `Cancel ${job.kind}`),
    h("progress", { value: job.fraction, "aria-label": jobName(job) }),
    job.waiting_on && h("p", { class: "muted" }, `Waiting on: ${job.waiting_on}`),
  );
}

/** @param {string} id */
const dismissalKey = (id) => `dismissed job of ${id}`;

/** @param {PipelineStatus} status The job that ended last, unless that is old news. */
function endedJob({ id, verify, resync }) {
  const [job] = [verify ?? [], resync ?? []].flat().sort((a, b) => b.id - a.id);
  const isNews =
    job?.finished_at &&
    now() - epoch(job.finished_at) < RESULT_SECONDS &&
    sessionStorage.getItem(dismissalKey(id)) !== String(job.id);
  return isNews ? job : null;
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 * @param {Job} job
 * @param {boolean} mayRepair
 */
function jobResult(context, pipeline, job, mayRepair) {
  const { tone, text, details, differing } = verdictOf(job);
  function dismiss() {
    sessionStorage.setItem(dismissalKey(pipeline.id), String(job.id));
    context.draw();
  }
  return h(
    "div",
    { class: `notice ${tone} ended`, "data-key": "ended" },
    h(
      "strong",
      {},
      h("span", { role: "status" }, `${jobName(job)}: ${text}`),
      h("small", {}, ` · ${scope(job)}`, job.finished_at && [" · ended ", ago(job.finished_at)]),
    ),
    job.state === "failed" &&
      job.last_error && [h("p", {}, job.last_error.message), remedy(adviceFor(job.last_error))],
    details.map((detail) => h("p", {}, detail)),
    h(
      "div",
      { class: "row offers" },
      mayRepair &&
        differing.length > 0 &&
        h("button", { onclick: () => repair(context, pipeline, differing) }, "Repair"),
      h("button", { onclick: () => context.showTab("verify") }, "Details"),
      context.admin && h("button", { onclick: dismiss }, "Dismiss"),
    ),
  );
}

/**
 * @param {Context} context
 * @param {PipelineStatus} status
 * @param {Pipeline} pipeline
 */
export function notices(context, status, pipeline) {
  const { stale, drift, warning, webhook_refusal: refusal } = status;
  const subject = subjectOf(context, status, pipeline);
  const job = jobUnderWay(status);
  const ended = job ? null : endedJob(status);
  const driftIsTold = ended && verdictOf(ended).left === drift?.rows;
  const streams = Object.keys(status.drifted_streams).sort();
  // A failure, owed work and a warning each have a notice that says why it is behind.
  const staleIsTold = ["failing", "work_owed", warning?.code].includes(stale?.code);
  return h(
    "div",
    { class: "stack tight", "data-key": "notices" },
    failure(status, subject),
    stale &&
      !staleIsTold &&
      problemNotice(staleProblem(stale), subject, { key: "stale", title: "It is stale" }),
    owedWork(status, subject),
    drift &&
      !driftIsTold &&
      problemNotice(driftProblem(drift), subject, {
        key: "drift",
        title: ["Drift", streams.length > 0 && ` in ${named(streams)}`],
      }),
    warning && problemNotice(warning, subject, { key: "warning", title: "Warning" }),
    // Status has only the first warning, which may be another.
    refusal &&
      warning &&
      warning.code !== refusal.error.code &&
      now() - epoch(refusal.at) < RESULT_SECONDS &&
      problemNotice(refusal.error, subject, { key: "webhook", title: "Warning" }),
    job && jobProgress(context, job),
    ended &&
      jobResult(context, pipeline, ended, context.admin && status.desired_status === "active"),
  );
}
