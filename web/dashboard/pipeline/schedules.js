// A pipeline's schedules: when each runs next, and how its last run went.

import { request } from "../api.js";
import { confirmDialog, paragraphs } from "../dialog.js";
import { h } from "../dom.js";
import { ago, until } from "../format.js";
import { emptyState, remedy } from "../notices.js";
import { badge, table } from "../parts.js";
import { adviceFor } from "../remedies.js";
import { named, verdictOf } from "../verdict.js";

/** @typedef {import("../types.js").Schedule} Schedule */
/** @typedef {import("../types.js").Job} Job */

/** @param {Schedule} schedule */
const workOf = ({ run, streams, to }) =>
  [run, streams && `of ${named(streams)}`, to && `to ${to}`].filter(Boolean).join(" ");

/**
 * A verify that is done may still have found differences, so only its findings make it green.
 * @param {NonNullable<Schedule["last_run"]>} last
 * @param {Job | undefined} job
 */
function lastBadge({ state }, job) {
  if (!job) return badge(state === "failed" ? "bad" : "neutral", state);
  const { tone, text } = verdictOf(job);
  return badge(tone, text);
}

/**
 * @param {import("./pipeline.js").Context} context
 * @returns {import("./pipeline.js").Tab}
 */
export function schedulesTab({ admin, refresh }) {
  /** @param {Schedule} schedule */
  async function runNow(schedule) {
    const question = {
      title: `Run this ${schedule.run} now?`,
      body: paragraphs(`The ${workOf(schedule)} starts now, and its schedule then goes on.`),
      confirm: "Run now",
      act: () => request("POST", `/jobs/${schedule.job_id}/retry`),
    };
    if (await confirmDialog(question)) refresh();
  }

  /**
   * @param {Schedule} schedule
   * @param {Job[]} jobs
   */
  function rows(schedule, jobs) {
    const { cron, state, next_run_at: next, last_run: last, job_id: key } = schedule;
    const idle = state === "scheduled";
    const job = jobs.find(({ id }) => id === last?.job_id);
    const note = last?.error?.message ?? last?.summary;
    return [
      h(
        "tr",
        { "data-key": key },
        h("td", {}, workOf(schedule)),
        h("td", { class: "mono" }, cron),
        h("td", {}, next ? (idle ? until(next) : state) : "paused"),
        h("td", {}, last ? [lastBadge(last, job), " ", ago(last.finished_at)] : "never"),
        h(
          "td",
          { class: "number" },
          admin && idle && next && h("button", { onclick: () => runNow(schedule) }, "Run now"),
        ),
      ),
      note &&
        h(
          "tr",
          { class: "note", "data-key": `${key} note` },
          h("td", { colspan: 5 }, h("p", {}, note), last?.error && remedy(adviceFor(last.error))),
        ),
    ];
  }

  return {
    view({ schedules, verify, resync }) {
      if (!schedules.length)
        return emptyState("No schedules", "A schedule runs a verify, a resync or an export.");
      const jobs = [verify ?? [], resync ?? []].flat();
      return h(
        "div",
        { class: "scrolls" },
        table(
          "schedules",
          [["Runs"], ["When"], ["Next run"], ["Last run"], [""]],
          schedules.map((schedule) => rows(schedule, jobs)),
        ),
      );
    },
  };
}
