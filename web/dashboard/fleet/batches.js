// The fleet's one batch. It outlives the view, so that a look at a pipeline does not end it.

import { toast } from "../notices.js";
import { session } from "../session.js";
import { Batch } from "./batch.js";
import { batchView, confirmBatch } from "./batch_view.js";

// Thousands of answers may come in a few seconds.
const REDRAW_MS = 200;

/** @type {{batch: Batch, view: () => HTMLElement} | null} */
let current = null;
let redraw = () => {};
let timer = 0;

function changed() {
  timer ||= setTimeout(() => {
    timer = 0;
    redraw();
  }, REDRAW_MS);
}

function close() {
  current?.batch.end();
  current = null;
  redraw();
}

/**
 * Asks, and resolves to whether the batch has begun.
 * @param {import("./batch.js").Action} action
 * @param {string[]} ids
 */
export async function beginBatch(action, ids) {
  if (current?.batch.sending || !ids.length) {
    toast(ids.length ? "The last action is still being sent." : "No pipeline matches any more.");
    return false;
  }
  const confirmed = await confirmBatch(action, ids, current?.batch.isUnderWay);
  if (!confirmed) return false;
  close();
  const batch = new Batch(confirmed, ids, changed);
  current = { batch, view: batchView(batch, { draw: () => redraw(), close, act: beginBatch }) };
  redraw();
  document.querySelector(".batch")?.scrollIntoView({ block: "nearest" });
  return true;
}

/**
 * Returns the function that draws the batch, if there is one.
 * @param {() => void} draw Called when it has changed, until `signal` aborts.
 * @param {AbortSignal} signal
 */
export function watchBatch(draw, signal) {
  redraw = () => signal.aborted || draw();
  return () => current?.view();
}

// The next to sign in may not be allowed to see these pipelines.
session.addEventListener("end", close);
addEventListener("beforeunload", (event) => current?.batch.sending && event.preventDefault());
