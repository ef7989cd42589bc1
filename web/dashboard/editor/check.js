// Asks the daemon about a pipeline that is not saved: whether its sides answer, and its streams.

import { ApiError, messages } from "../api.js";
import { fill, h } from "../dom.js";
import { remedy } from "../notices.js";
import { adviceFor } from "../remedies.js";
import { SIDES, SIDE_TITLES } from "./connectors.js";

/** @typedef {import("./connectors.js").Json} Json */
/** @typedef {import("../api.js").Problem} Problem */

const CUT_SHORT = { message: "The daemon stopped before it had an answer.", hint: "Try again." };

/**
 * Resolves to the payload of each type of message, and to the error of a run that failed.
 * @param {string} path
 * @param {import("../api.js").Options} options
 * @returns {Promise<{said: Json, failure?: Problem}>}
 */
async function run(path, options) {
  /** @type {Json} */
  const said = {};
  for await (const message of messages("POST", path, options))
    said[message.type] = message[message.type];
  return said.eof?.status === "succeeded"
    ? { said }
    : { said, failure: said.eof?.error ?? CUT_SHORT };
}

/**
 * An edit goes to its pipeline's own routes, where hidden secrets stand for the stored ones.
 * @param {Json | undefined} stored
 * @param {Json} source
 * @param {AbortSignal} signal
 * @returns {Promise<Json[]>}
 */
export async function discover(stored, source, signal) {
  const { said, failure } = await (stored
    ? run(`/pipelines/${stored.id}/draft/discover`, {
        body: { source, destination: stored.destination },
        signal,
      })
    : run("/source_discover", { body: { source }, signal }));
  if (failure) throw new ApiError(400, failure);
  return said.catalog.streams;
}

/** @param {string | undefined} id Of the stored pipeline, if this is an edit. */
export function connectionCheck(id) {
  const element = h("div", { class: "stack tight", role: "status" });

  /**
   * @param {string} tone
   * @param {string} verdict
   * @param {import("./connectors.js").Side} side
   * @param {Problem} [failure]
   */
  const line = (tone, verdict, side, failure) =>
    h(
      "div",
      { class: `notice ${tone}`, "data-check": side },
      h("strong", {}, `${SIDE_TITLES[side]}: ${verdict}`),
      failure && [h("p", {}, failure.message), remedy(adviceFor(failure))],
    );

  return {
    element,
    clear: () => fill(element),

    /**
     * Each side has a run of its own, since a run gives the remedy of its first failure only.
     * @param {Json} pipeline
     * @param {AbortSignal} signal
     */
    async start(pipeline, signal) {
      const lines = SIDES.map((side) => line("neutral", "checking…", side));
      fill(element, lines);
      try {
        for (const [index, only] of SIDES.entries()) {
          element.scrollIntoView({ block: "center" });
          const { failure } = await (id
            ? run(`/pipelines/${id}/draft/check`, { query: { only }, body: pipeline, signal })
            : run("/pipeline_check", { body: { pipeline, only }, signal }));
          lines[index].replaceWith(
            failure ? line("bad", "failed", only, failure) : line("good", "connected", only),
          );
        }
      } catch (error) {
        fill(element);
        throw error;
      }
    },
  };
}
