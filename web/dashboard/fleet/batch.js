// Pauses, starts or verifies many pipelines, and follows each until its result is known.

import { ApiError, request } from "../api.js";
import { now } from "../clock.js";
import { epoch } from "../format.js";
import { verdictOf } from "../verdict.js";

/** @typedef {import("../types.js").PipelineStatus} PipelineStatus */
/**
 * @typedef {object} Result Its tone is "busy" until it is final.
 * @property {import("../notices.js").Tone} tone
 * @property {string} text
 * @property {string[]} [details]
 * @property {import("../api.js").Problem | null} [problem]
 * @property {boolean} [differs] Whether a repair would help.
 */
/** @typedef {"pause" | "start" | "verify" | "repair"} Action */
/** @typedef {{result: Result, follow?: () => Promise<Result>}} Progress */

const AT_ONCE = 4;
// However many are followed, the daemon is asked about only so many in each round.
const MOST_FOLLOWED = 100;
const ROUND_MS = 1000;

/** @type {Result} */
const UNSENT = { tone: "neutral", text: "not sent" };
/** @type {Result} */
const OVERRULED = { tone: "warn", text: "changed by someone else" };

/** @param {{waiting_on: string | null}} work */
const waiting = ({ waiting_on: cause }) => (cause ? [`Waiting on: ${cause}`] : []);

/**
 * @param {import("../types.js").Standing} pipeline
 * @returns {Result}
 */
function pauseResult({ status, desired_status: desired }) {
  if (desired !== "paused") return OVERRULED;
  return status === "paused" ? { tone: "good", text: "paused" } : { tone: "busy", text: "pausing" };
}

/**
 * A start has worked only once a run has, since the daemon accepts one with a revoked key too.
 * @param {PipelineStatus} status
 * @param {string | null} before Its `synced_through` when it was started.
 * @returns {Result}
 */
function startResult(status, before) {
  const { running, next_run_at: next, last_error: problem } = status;
  const rests = !running && (!next || epoch(next) > now() + 1);
  if (status.desired_status !== "active") return { ...OVERRULED, problem };
  if (problem && rests) return { tone: "bad", text: "failing", problem };
  if (problem || status.status !== "ready" || !(rests || status.synced_through !== before)) {
    const text = status.status === "backfill" ? "loading" : "starting";
    return { tone: "busy", text, problem, details: waiting(status) };
  }
  if (status.owed.length)
    return { tone: "warn", text: "started, but owes work", problem: status.owed[0].error };
  return { tone: "good", text: "started" };
}

/**
 * @param {import("../types.js").Job} job
 * @returns {Result}
 */
function jobResult(job) {
  const { tone, text, details, left } = verdictOf(job);
  details.push(...waiting(job));
  const problem = job.state === "failed" ? job.last_error : null;
  return { tone, text, details, problem, differs: tone !== "busy" && left > 0 };
}

/**
 * @param {Action} action
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Progress>}
 */
async function send(action, id, signal) {
  const path = `/pipelines/${id}`;
  if (action === "verify" || action === "repair") {
    const query = { repair: action === "repair", wait: false };
    const job = await request("POST", `${path}/verify`, { query });
    const follow = async () => jobResult(await request("GET", `/jobs/${job.id}`, { signal }));
    return { result: jobResult(job), follow };
  }
  const body = { desired_status: action === "pause" ? "paused" : "active" };
  const pipeline = await request("PATCH", path, { body });
  const status = () => request("GET", `${path}/status`, { signal });
  if (action === "pause")
    return { result: pauseResult(pipeline), follow: async () => pauseResult(await status()) };
  return {
    result: { tone: "busy", text: "starting" },
    follow: async () => startResult(await status(), pipeline.synced_through),
  };
}

/**
 * @param {string[]} ids
 * @param {(id: string) => Promise<unknown>} step
 * @param {() => boolean} stopped
 */
function forEachAtOnce(ids, step, stopped) {
  let next = 0;
  async function work() {
    while (next < ids.length && !stopped()) await step(ids[next++]);
  }
  return Promise.all(Array.from({ length: AT_ONCE }, work));
}

/** @param {ApiError} error Whether the daemon may have done it, or may answer later. */
const isUncertain = ({ status }) => status < 400 || status >= 500;

export class Batch {
  /** @type {Map<string, Progress>} */
  progress;
  sending = true;
  #ended = new AbortController();

  /**
   * @param {Action} action
   * @param {string[]} ids
   * @param {() => void} changed
   */
  constructor(action, ids, changed) {
    this.action = action;
    this.changed = changed;
    this.signal = this.#ended.signal;
    this.progress = new Map(ids.map((id) => [id, { result: UNSENT }]));
    void this.#run(ids);
  }

  get isUnderWay() {
    return [...this.progress.values()].some(({ result }) => result.tone === "busy");
  }

  /** What has been sent goes on, and is still followed. */
  stopSending() {
    this.sending = false;
    this.changed();
  }

  end() {
    this.#ended.abort();
  }

  /** @param {string[]} ids */
  async #run(ids) {
    const { signal } = this;
    await forEachAtOnce(
      ids,
      (id) => this.#send(id),
      () => signal.aborted || !this.sending,
    );
    this.stopSending();
    const isOpen = (/** @type {string} */ id) => this.progress.get(id)?.result.tone === "busy";
    for (let open = ids.filter(isOpen); open.length && !signal.aborted; ) {
      await new Promise((resolve) => setTimeout(resolve, ROUND_MS));
      const round = open.slice(0, MOST_FOLLOWED);
      await forEachAtOnce(
        round,
        (id) => this.#follow(id),
        () => signal.aborted || document.hidden,
      );
      open = [...open.slice(MOST_FOLLOWED), ...round.filter(isOpen)];
    }
  }

  /** @param {string} id */
  async #send(id) {
    this.progress.set(id, { result: { tone: "busy", text: "sending" } });
    try {
      this.progress.set(id, await send(this.action, id, this.signal));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const text = isUncertain(error) ? "outcome unknown" : "refused";
      this.progress.set(id, { result: { tone: "bad", text, problem: error } });
      // Each of the others would fail in the same way.
      if (error.status === 0 || error.status === 401) this.sending = false;
    }
    this.changed();
  }

  /** @param {string} id */
  async #follow(id) {
    const progress = this.progress.get(id);
    if (!progress?.follow) return;
    try {
      progress.result = await progress.follow();
    } catch (error) {
      if (!(error instanceof ApiError) || isUncertain(error) || error.status === 429) return;
      progress.result = { tone: "bad", text: "outcome unknown", problem: error };
    }
    this.changed();
  }
}
