// Numbers, lengths of time and moments, as people read them.

import { now } from "./clock.js";
import { h } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value */
export const compact = (value) => short.format(value);

/** @param {number} fraction Rounded down, so that 100% means done. */
export const percent = (fraction) => `${Math.floor(fraction * 100)}%`;

/**
 * @param {number} value
 * @param {string} noun
 */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} length In seconds. */
export function duration(length) {
  const seconds = Math.max(0, Math.round(length));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86400))} days`;
}

/** @param {string} time In ISO 8601. */
export const epoch = (time) => Date.parse(time) / 1000;

/** @param {number} seconds Since 1970. The result is like "2026-01-31 12:00:00", in UTC. */
export const utc = (seconds) =>
  new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");

/**
 * "5 min ago", with the exact time as a tooltip.
 * @param {string} time
 */
export function ago(time) {
  return h(
    "time",
    { datetime: time, title: `${utc(epoch(time))} UTC` },
    `${duration(now() - epoch(time))} ago`,
  );
}

/**
 * "in 5 min", or "now" once it is due, with the exact time as a tooltip.
 * @param {string} time
 */
export function until(time) {
  const wait = epoch(time) - now();
  return h(
    "time",
    { datetime: time, title: `${utc(epoch(time))} UTC` },
    wait < 0.5 ? "now" : `in ${duration(wait)}`,
  );
}
