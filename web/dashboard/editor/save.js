// Saves an edit, once the user has seen what it changes, and without undoing another's.

import { ApiError, request } from "../api.js";
import { confirmDialog } from "../dialog.js";
import { errorNotice, toast } from "../notices.js";
import { mergePipelines } from "./merge.js";
import { changesOf, review } from "./review.js";

/** @typedef {import("./connectors.js").Json} Json */

const MOST_ROUNDS = 5;
const OVERTAKEN = {
  message: "Your changes are laid over theirs. This is what you would change now.",
};

/**
 * The part of an answer that an edit sends back. With no `desired_status`, a pause stays.
 * @param {Json} pipeline
 * @returns {Json}
 */
export function editable({ id, labels, source, destination, streams, default_streams, schedules }) {
  return { id, labels, source, destination, streams, default_streams, schedules };
}

/**
 * Resolves to whether the daemon now has the edit.
 * @param {object} edit
 * @param {Json} edit.stored The pipeline from which the form was made.
 * @param {Json} edit.draft
 * @param {boolean} edit.skipCheck
 * @param {Omit<import("./review.js").Edit, "before" | "after">} edit.known
 * @param {(stored: Json, draft: Json) => void} edit.overtaken Gets another's version, and the
 *   draft laid over it.
 * @param {AbortSignal} edit.signal
 */
export async function saveEdit({ stored, draft, skipCheck, known, overtaken, signal }) {
  const path = `/pipelines/${stored.id}`;
  const laidOver = (/** @type {Json} */ theirs) =>
    mergePipelines(editable(stored), draft, editable(theirs));

  /** @param {Json} before */
  async function offer(before) {
    /** @type {(query: import("../api.js").Query, canceled?: AbortSignal) => Promise<Json>} */
    const put = (query, canceled = signal) =>
      request("PUT", path, {
        query,
        body: laidOver(before),
        headers: { "If-Match": `"${before.generation}"` },
        signal: AbortSignal.any([signal, canceled]),
      });
    const after = await put({ dry_run: true });
    if (!changesOf({ ...known, before, after }).length) {
      toast("The pipeline is like this already.");
      return true;
    }
    const title = "Someone else changed this pipeline meanwhile";
    /** @type {Promise<unknown> | undefined} */
    let saving;
    const answered = await confirmDialog({
      title: `Save these changes to ${stored.id}?`,
      body: [
        before !== stored && errorNotice(OVERTAKEN, { title, tone: "warn" }),
        review({ ...known, before, after }),
      ],
      confirm: "Save changes",
      // A failure belongs at its field, behind the dialog, so it is thrown once that has closed.
      act: (_, canceled) =>
        Promise.allSettled([(saving = put({ skip_check: skipCheck || null }, canceled))]),
    });
    if (!answered) return false;
    await saving;
    toast(`Saved ${stored.id}.`);
    return true;
  }

  for (let before = stored, round = 1; ; round++) {
    try {
      return await offer(before);
    } catch (error) {
      const stale = error instanceof ApiError && error.status === 412;
      if (!stale || round === MOST_ROUNDS) throw error;
      before = await request("GET", path, { signal });
      overtaken(before, laidOver(before));
    }
  }
}
