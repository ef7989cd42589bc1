// The question before an action on many pipelines, and the result for each.

import { choice, confirmDialog, paragraphs } from "../dialog.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { remedy } from "../notices.js";
import { badge, pipelineLink, table } from "../parts.js";
import { adviceFor } from "../remedies.js";
import { named } from "../verdict.js";

/** @typedef {import("./batch.js").Action} Action */
/** @typedef {import("./batch.js").Result} Result */

const ROWS_AT_ONCE = 50;
/** The worst come first. */
const TONES = /** @type {const} */ ({
  bad: "failed",
  warn: "to look at",
  neutral: "not done",
  busy: "under way",
  good: "succeeded",
});
const REPAIRS =
  "Missing and different rows are written from Stripe. Rows whose objects are gone are deleted " +
  "or marked, as each destination is set.";
const COMPARES =
  "Each row is compared with Stripe, field by field. That costs each pipeline as many reads as " +
  "its first load.";

/** @type {Record<Action, [name: string, ...effects: string[]]>} */
const WORDS = {
  pause: ["Pause", "Each stops at a checkpoint. Its rows stay, but fall behind until it starts."],
  start: ["Start", "Each applies what has changed in Stripe, and retries refused work at once."],
  verify: ["Verify", COMPARES],
  repair: ["Repair", COMPARES, REPAIRS],
};

/**
 * Resolves to the action that the user confirmed, or null.
 * @param {Action} action
 * @param {string[]} ids
 * @param {boolean} [replaces] Whether an earlier batch is still being followed.
 * @returns {Promise<Action | null>}
 */
export async function confirmBatch(action, ids, replaces) {
  const [name, ...effects] = WORDS[action];
  let chosen = action;
  const confirmed = await confirmDialog({
    title: `${name} ${plural(ids.length, "pipeline")}?`,
    body: [
      h("p", { class: "name" }, named(ids)),
      paragraphs(...effects),
      replaces && h("p", {}, "The last action goes on, but its results will no longer show here."),
      action === "verify" &&
        choice({ type: "checkbox", name: "repair" }, "Repair what differs", REPAIRS),
    ],
    confirm: name,
    act: async (fields) => (chosen = fields.has("repair") ? "repair" : action),
  });
  return confirmed ? chosen : null;
}

/** @param {[string, Result]} entry */
function resultRow([id, { tone, text, details = [], problem }]) {
  return h(
    "tr",
    { "data-key": id },
    h("td", {}, pipelineLink(id)),
    h(
      "td",
      {},
      badge(tone, text),
      details.map((detail) => h("p", {}, detail)),
      problem && [h("p", {}, problem.message), remedy(adviceFor(problem))],
    ),
  );
}

/**
 * Returns the function that draws the batch.
 * @param {import("./batch.js").Batch} batch
 * @param {{draw: () => void, close: () => void,
 *   act: (action: Action, ids: string[]) => unknown}} page
 */
export function batchView(batch, { draw, close, act }) {
  let shown = ROWS_AT_ONCE;

  function showMore() {
    shown *= 4;
    draw();
  }

  return () => {
    /** @type {[string, Result][]} */
    const all = [...batch.progress].map(([id, { result }]) => [id, result]);
    const byTone = Map.groupBy(all, ([, { tone }]) => tone);
    const tones = /** @type {(keyof TONES)[]} */ (Object.keys(TONES));
    const sorted = tones.flatMap((tone) => byTone.get(tone) ?? []);
    const differing = all.filter(([, { differs }]) => differs).map(([id]) => id);
    const undone = [byTone.get("bad") ?? [], byTone.get("neutral") ?? []].flat().map(([id]) => id);
    /**
     * @param {string} text
     * @param {Action} action
     * @param {string[]} ids
     */
    const again = (text, action, ids) =>
      ids.length > 0 &&
      h("button", { onclick: () => act(action, ids) }, `${text} (${count(ids.length)})`);
    return h(
      "section",
      { class: "card batch", "data-key": "batch" },
      h(
        "div",
        { class: "card-head" },
        h(
          "div",
          { class: "row" },
          h("h2", {}, `${WORDS[batch.action][0]} ${plural(all.length, "pipeline")}`),
          tones.map((tone) => {
            const size = byTone.get(tone)?.length;
            return size ? badge(tone, `${count(size)} ${TONES[tone]}`) : null;
          }),
        ),
        batch.sending
          ? h(
              "div",
              { class: "row", "data-key": "sending" },
              h("span", { class: "muted small" }, "Keep this tab open until all are sent."),
              h("button", { onclick: () => batch.stopSending() }, "Stop"),
            )
          : h(
              "div",
              { class: "row" },
              again("Repair", "repair", differing),
              again("Try again", batch.action, undone),
              h("button", { "data-key": "close", onclick: close }, "Dismiss"),
            ),
      ),
      h(
        "div",
        { class: "outcomes" },
        table("results", [["Pipeline"], ["Result"]], sorted.slice(0, shown).map(resultRow)),
      ),
      sorted.length > shown &&
        h(
          "div",
          { class: "card-foot" },
          h("span", { class: "muted" }, `${count(shown)} of ${count(sorted.length)}, worst first`),
          h("button", { onclick: showMore }, "Show more"),
        ),
    );
  };
}
