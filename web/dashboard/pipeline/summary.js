// A pipeline's main figures.

import { now } from "../clock.js";
import { h } from "../dom.js";
import { ago, count, duration, epoch, percent, plural, utc } from "../format.js";
import { loadedFraction, rowsWritten, stageOf } from "./streams.js";

/** @typedef {import("./settings.js").Filled} Filled */
/** @typedef {import("../types.js").PipelineStatus} PipelineStatus */
/** @typedef {import("../dom.js").Child} Child */

// What Stripe allots a small account in 30 days. The API does not tell of a larger allowance.
const READ_ALLOWANCE = 10_000;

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
function activity({ running, next_run_at: next, waiting_on: waiting }) {
  const wait = next ? epoch(next) - now() : null;
  const due = wait === null ? "None" : wait < 0.5 ? "Due" : `in ${duration(wait)}`;
  return figure(
    "Next run",
    running ? "Running" : due,
    waiting && h("p", {}, `Waiting on: ${waiting}`),
  );
}

/**
 * The daemon knows of refusals, but cannot know of webhooks that never reach it.
 * @param {PipelineStatus} status
 * @param {Filled} source
 */
function webhooks({ inbox_depth: inbox, webhook_refusal: refusal }, source) {
  const settings = source ?? {};
  const way = settings.webhook_url
    ? "To an endpoint that syncd manages"
    : settings.webhook_secret
      ? "To your own endpoint"
      : settings.websocket && "Over a WebSocket";
  const value = inbox ? `${count(inbox)} to apply` : way ? "Set up" : source ? "Off" : "–";
  return figure(
    "Webhooks",
    refusal ? h("span", { class: "warn toned" }, "Refused") : value,
    refusal && h("p", { title: refusal.error.message }, "Last refused ", ago(refusal.at)),
    refusal && inbox > 0 && h("p", {}, value),
    way && h("p", {}, way),
    source && !way && settings.poll_events !== false && h("p", {}, "Changes come by polling"),
  );
}

/**
 * @param {PipelineStatus} status
 * @param {Filled} source
 */
function allowance({ reads }, source) {
  if (!reads) return figure("Stripe reads, 30 days", "–", "None counted yet");
  const given = source?.read_allowance;
  const max = given || READ_ALLOWANCE;
  const over = Math.max(reads.last_30_days, reads.projected) > max;
  return figure(
    "Stripe reads, 30 days",
    [count(reads.last_30_days), h("small", { class: "muted" }, ` of ${count(max)}`)],
    h(
      "div",
      { class: `allowance ${over ? "warn" : "busy"}` },
      h("progress", { value: reads.projected, max, "aria-label": "Projected" }),
      h("progress", { value: reads.last_30_days, max, "aria-label": "Used" }),
    ),
    h(
      "p",
      { class: over && "warn toned" },
      `${count(reads.projected)} projected: `,
      over ? "over" : "within",
      given ? " its read_allowance" : " a small account’s allowance",
    ),
    over && h("p", {}, "To read less, poll less often or name fewer streams."),
  );
}

/**
 * @param {PipelineStatus} status
 * @param {Filled} source
 */
export function figures(status, source) {
  return h(
    "dl",
    { class: "card figures" },
    freshness(status),
    volume(status),
    activity(status),
    webhooks(status, source),
    allowance(status, source),
  );
}
