// The top of a pipeline's page: what is wrong or under way, and its main figures.

import { queryString } from "../api.js";
import { now } from "../clock.js";
import { h } from "../dom.js";
import { ago, count, duration, epoch, percent, plural, utc } from "../format.js";
import { errorNotice } from "../notices.js";
import { driftProblem } from "../parts.js";
import { cancelJob, retry } from "./actions.js";
import { jobName, jobUnderWay } from "./jobs.js";
import { loadedFraction, rowsWritten, stageOf } from "./streams.js";

/** @typedef {import("../types.js").Pipeline} Pipeline */
/** @typedef {import("../types.js").PipelineStatus} PipelineStatus */
/** @typedef {import("./pipeline.js").Context} Context */
/** @typedef {import("../dom.js").Child} Child */

// What Stripe allots a small account in 30 days. The API does not tell of a larger allowance.
const READ_ALLOWANCE = 10_000;

/** @param {Pipeline} pipeline */
function credentialLinks({ source, destination }) {
  return [source, destination]
    .flatMap((side) => side[side.type]?.credential_id ?? [])
    .map((search) =>
      h(
        "a",
        { class: "button", href: `#/credentials${queryString({ search })}` },
        `Credential ${search}`,
      ),
    );
}

/**
 * @param {Context} context
 * @param {PipelineStatus} status
 * @param {Pipeline} pipeline
 */
function failure(context, status, pipeline) {
  const { id, desired_status: desired, last_error: error, failing_since: since } = status;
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
  const notice = errorNotice(error, {
    title: [title, since && h("small", {}, " · began ", ago(since))],
    tone: blocked ? "bad" : "warn",
  });
  if (context.admin && desired !== "paused") {
    notice.append(
      h(
        "div",
        { class: "row" },
        h("button", { onclick: () => retry(context, status) }, "Retry now"),
        credentialLinks(pipeline),
        desired === "active" &&
          h("a", { class: "button", href: `#/pipelines/${id}/edit` }, "Edit settings"),
      ),
    );
  }
  return notice;
}

/** @param {PipelineStatus} status A failure's own notice says why it is behind. */
function staleness({ stale, failing_since: failing }) {
  if (!stale || failing) return null;
  return errorNotice(
    { message: stale.reason, hint: stale.hint },
    { title: "It is stale", tone: "warn" },
  );
}

/**
 * @param {Context} context
 * @param {import("../types.js").Job} job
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

/**
 * @param {Context} context
 * @param {PipelineStatus} status
 * @param {Pipeline} pipeline
 */
export function notices(context, status, pipeline) {
  const job = jobUnderWay(status);
  return h(
    "div",
    { class: "stack tight", "data-key": "notices" },
    failure(context, status, pipeline),
    staleness(status),
    status.drift && errorNotice(driftProblem(status.drift), { title: "Drift", tone: "warn" }),
    status.warning && errorNotice(status.warning, { title: "Warning", tone: "warn" }),
    job && jobProgress(context, job),
  );
}

/**
 * @param {string} name
 * @param {Child} value
 * @param {Child[]} notes
 */
function figure(name, value, ...notes) {
  return h(
    "div",
    {},
    h("dt", {}, name),
    h("dd", { class: "value" }, value),
    h("dd", { class: "muted small" }, ...notes),
  );
}

/** @param {PipelineStatus} status */
function freshness({ synced_through: through, lag_seconds: lag, stale, streams }) {
  const failed = Object.values(streams).filter((stream) => stageOf(stream) === "failed").length;
  if (through)
    return figure(
      "Lag",
      h("span", { class: stale && "warn toned" }, duration(lag)),
      `Complete up to ${utc(epoch(through)).slice(lag < 86400 ? 11 : 0)} UTC`,
      failed > 0 &&
        h("p", { class: "bad toned" }, `Held back by ${plural(failed, "failed stream")}`),
    );
  const counted = Object.values(streams).filter((stream) => stageOf(stream) !== "skipped");
  if (!counted.length) return figure("First load", "–", "Not begun");
  // An average would say that a load is nearly done as soon as its small streams are.
  const fraction = Math.min(...counted.map(loadedFraction));
  if (fraction === 1) return figure("Lag", "Unknown", "Not known to be complete up to any time");
  return figure(
    "First load",
    percent(fraction),
    h("progress", { value: fraction, "aria-label": "First load" }),
    "Of the stream that is furthest behind",
  );
}

/** @param {PipelineStatus} status */
function volume(status) {
  const stages = Object.values(status.streams).map(stageOf);
  const loaded = stages.filter((stage) => stage === "loaded").length;
  const { accounts } = status;
  return figure(
    "Writes",
    count(rowsWritten(status)),
    stages.length > 0 && h("p", {}, `${loaded} of ${plural(stages.length, "stream")} loaded`),
    accounts &&
      h(
        "p",
        {},
        `${count(accounts.loaded)} of ${plural(accounts.connected, "connected account")} loaded`,
        accounts.revoked > 0 && `, ${count(accounts.revoked)} revoked`,
      ),
  );
}

/** @param {PipelineStatus} status */
function activity({ running, next_run_at: next, waiting_on: waiting, inbox_depth: inbox }) {
  const wait = next ? epoch(next) - now() : null;
  const due = wait === null ? "None" : wait < 0.5 ? "Due" : `in ${duration(wait)}`;
  return figure(
    "Next run",
    running ? "Running" : due,
    waiting && h("p", {}, `Waiting on ${waiting}`),
    h("p", {}, inbox ? `${plural(inbox, "webhook")} to apply` : !waiting && "No webhooks to apply"),
  );
}

/** @param {PipelineStatus} status */
function allowance({ reads }) {
  if (!reads) return figure("Stripe reads, 30 days", "–", "None counted yet");
  const over = Math.max(reads.last_30_days, reads.projected) > READ_ALLOWANCE;
  return figure(
    "Stripe reads, 30 days",
    [count(reads.last_30_days), h("small", { class: "muted" }, ` of ${count(READ_ALLOWANCE)}`)],
    h(
      "div",
      { class: `allowance ${over ? "warn" : "busy"}` },
      h("progress", { value: reads.projected, max: READ_ALLOWANCE, "aria-label": "Projected" }),
      h("progress", { value: reads.last_30_days, max: READ_ALLOWANCE, "aria-label": "Used" }),
    ),
    h(
      "p",
      { class: over && "warn toned" },
      `${count(reads.projected)} projected: `,
      over ? "over" : "within",
      " a small account’s allowance",
    ),
    over && h("p", {}, "To read less, poll less often or name fewer streams."),
  );
}

/** @param {PipelineStatus} status */
export function figures(status) {
  return h(
    "dl",
    { class: "card figures" },
    freshness(status),
    volume(status),
    activity(status),
    allowance(status),
  );
}
