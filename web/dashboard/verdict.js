// What a verify or a resync came to. Only one that read every stream, and left nothing, is green.

import { plural } from "./format.js";

/** @typedef {import("./types.js").Job} Job */
/** @typedef {import("./types.js").Finding} Finding */

const MOST_NAMED = 8;

/** @param {Finding} finding */
export const differences = ({ missing = 0, different = 0, extra = 0 }) =>
  missing + different + extra;

/** @param {string[]} names */
export function named(names) {
  const others = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (others > 0 ? ` and ${others} more` : "");
}

/**
 * @param {Job} job
 * @returns {{tone: import("./notices.js").Tone, text: string, details: string[], left: number,
 *   differing: string[]}} `left` counts the rows that still differ, in the streams `differing`.
 */
export function verdictOf(job) {
  const findings = Object.entries(job.streams ?? {}).sort(([a], [b]) => a.localeCompare(b));
  /** @param {(finding: Finding) => unknown} test */
  const names = (test) => findings.filter(([, each]) => test(each)).map(([name]) => name);
  /** @param {(finding: Finding) => number} amount */
  const sum = (amount) => findings.reduce((total, [, each]) => total + amount(each), 0);

  const verb = job.kind === "verify" ? "compared" : "read";
  const [found, left] = [sum(differences), sum((each) => each.remaining ?? 0)];
  const differing = names((each) => each.remaining);
  const repaired = names((each) => differences(each) && !each.remaining);
  const unread = names((each) => each.status !== "completed");
  const details = [
    differing.length ? `Rows differ in ${named(differing)}.` : [],
    repaired.length ? `Repaired ${named(repaired)}.` : [],
    unread.length ? `Not ${verb} in full: ${named(unread)}.` : [],
  ].flat();
  const faults = [
    left ? `${plural(left, "difference")} left` : [],
    unread.length ? `${plural(unread.length, "stream")} not ${verb}` : [],
    findings.length ? [] : `nothing ${verb}`,
  ].flat();
  const rest = { details, left, differing };

  if (!job.finished_at) return { ...rest, tone: "busy", text: "under way", details: [] };
  if (job.state !== "done")
    return { ...rest, tone: job.state === "failed" ? "bad" : "neutral", text: job.state };
  if (faults.length) return { ...rest, tone: "warn", text: faults.join(", ") };
  if (job.kind !== "verify") return { ...rest, tone: "good", text: "done" };
  const text = found ? `${plural(found, "difference")} repaired` : "no differences";
  return { ...rest, tone: "good", text };
}
