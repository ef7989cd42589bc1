// Each stream's progress, with the ranges of `created` that are loaded on one time axis.

import { h, svg } from "../dom.js";
import { ago, count, epoch, percent, utc } from "../format.js";
import { emptyState, remedy } from "../notices.js";
import { badge, searchBox, table } from "../parts.js";
import { matches } from "../search.js";
import { scale, timeTicks } from "./axes.js";

/** @typedef {import("../types.js").Stream} Stream */
/** @typedef {import("../types.js").Range} Range */
/** @typedef {{from: number, to: number}} Axis */

/** In the order in which they are listed. */
const STAGE_TONES = /** @type {const} */ ({
  failed: "bad",
  loading: "busy",
  waiting: "neutral",
  skipped: "warn",
  loaded: "good",
});
const STAGES = Object.keys(STAGE_TONES);

/**
 * A stream's `status` is that of the current run, which starts a loaded stream again to poll it.
 * @param {Stream} stream
 * @returns {keyof STAGE_TONES}
 */
export function stageOf(stream) {
  if (stream.status === "errored") return "failed";
  if (stream.status === "skipped") return "skipped";
  if (loadedFraction(stream) === 1) return "loaded";
  return stream.status === "started" || stream.fraction ? "loading" : "waiting";
}

/** @param {Stream} stream */
export const loadedFraction = ({ status, fraction }) =>
  fraction ?? (status === "completed" ? 1 : 0);

/** @param {import("../types.js").PipelineStatus} status */
export function rowsWritten({ streams }) {
  return Object.values(streams).reduce((sum, stream) => sum + (stream.record_count ?? 0), 0);
}

/**
 * @param {Stream[]} streams
 * @returns {Axis | null}
 */
function axisOf(streams) {
  const ranges = streams.flatMap((stream) => stream.total_range ?? []);
  // A range that is open at its old end says nothing of where the account begins.
  const times = ranges
    .flatMap(({ gte, lt }) => [gte ?? [], lt ?? []].flat().map(epoch))
    .filter((time) => time > 0);
  const [from, to] = [Math.min(...times), Math.max(...times)];
  return from < to ? { from, to } : null;
}

/** @param {Axis} axis */
function axisView({ from, to }) {
  const x = scale(from, to);
  return svg(
    "svg",
    { class: "axis", role: "img", "aria-label": "Loaded, by time of creation" },
    timeTicks(from, to, 5)
      .filter(({ at }) => x(at) < 88)
      .map(({ at, label }) => [
        svg("line", { x1: `${x(at)}%`, x2: `${x(at)}%`, y2: "100%" }),
        svg("text", { x: `${x(at)}%`, dx: 4, y: 12 }, label),
      ]),
  );
}

/**
 * @param {Stream} stream
 * @param {Axis | null} axis
 */
function rangesView(stream, axis) {
  const { total_range: total, completed_ranges: completed = [] } = stream;
  const fraction = loadedFraction(stream);
  if (!axis || !total) return h("progress", { value: fraction, "aria-label": "Loaded" });

  const x = scale(axis.from, axis.to);
  /** @param {Range} range */
  const bounds = ({ gte, lt }) => [
    gte ? Math.max(epoch(gte), axis.from) : axis.from,
    lt ? epoch(lt) : axis.to,
  ];
  /** @param {Range} range */
  const describe = (range) =>
    bounds(range)
      .map((time) => utc(time).slice(0, 16))
      .join(" to ");
  /**
   * @param {string} kind
   * @param {Range} range
   */
  function bar(kind, range) {
    const [left, right] = bounds(range).map(x);
    return svg(
      "rect",
      {
        class: kind,
        x: `${left}%`,
        width: `${Math.max(right - left, 0.3).toFixed(2)}%`,
        height: "100%",
        rx: 2,
      },
      svg("title", {}, `${kind === "done" ? "Loaded" : "To load"}: ${describe(range)} UTC`),
    );
  }
  const done = fraction === 1 ? [total] : completed;
  return svg(
    "svg",
    {
      class: "ranges",
      role: "img",
      "aria-label": `Loaded: ${done.map(describe).join(", ") || "nothing"}`,
    },
    bar("whole", total),
    done.map((range) => bar("done", range)),
  );
}

/**
 * @param {string} name
 * @param {Stream} stream
 * @param {Axis | null} axis
 */
function rows(name, stream, axis) {
  const stage = stageOf(stream);
  const skipped = stage === "skipped";
  return [
    h(
      "tr",
      { class: STAGE_TONES[stage], "data-key": name },
      h("td", { class: "mono" }, name),
      h("td", {}, badge(STAGE_TONES[stage], stage)),
      h("td", { class: "number" }, !skipped && count(stream.record_count ?? 0)),
      h("td", { class: "timeline" }, !skipped && rangesView(stream, axis)),
      h(
        "td",
        {
          class: "number muted",
          title: stream.listed_at && `Last listed in full at ${utc(epoch(stream.listed_at))} UTC`,
        },
        stream.synced_through && loadedFraction(stream) === 1
          ? ago(stream.synced_through)
          : !skipped && percent(loadedFraction(stream)),
      ),
    ),
    noteRow(name, stream, 5),
  ];
}

/**
 * @param {string} name
 * @param {Stream} stream
 * @param {number} colspan
 * @param {import("../dom.js").Child} [more]
 */
export function noteRow(name, { message, hint }, colspan, more) {
  return (
    (message || more) &&
    h(
      "tr",
      { class: "note", "data-key": `${name} note` },
      h("td", { colspan }, message && h("p", {}, message), remedy(hint), more),
    )
  );
}

/**
 * @param {import("./pipeline.js").Context} context
 * @returns {import("./pipeline.js").Tab}
 */
export function streamsTab({ draw }) {
  let search = "";

  /** @param {string} text */
  function typed(text) {
    search = text;
    draw();
  }

  /** @param {import("../types.js").PipelineStatus} status */
  function view({ streams }) {
    const all = Object.values(streams);
    if (!all.length) return emptyState("No streams yet", "They appear when the first load begins.");

    const axis = axisOf(all);
    const rank = (/** @type {string} */ name) => STAGES.indexOf(stageOf(streams[name]));
    const names = Object.keys(streams)
      .filter((name) => matches(search, name))
      .sort()
      .sort((a, b) => rank(a) - rank(b));
    const tally = STAGES.map((stage) => ({
      stage,
      size: all.filter((stream) => stageOf(stream) === stage).length,
    }));
    return [
      h(
        "div",
        { class: "card-head" },
        searchBox("Search streams", search, typed),
        h(
          "span",
          { class: "muted small" },
          tally
            .filter(({ size }) => size)
            .map(({ stage, size }) => `${size} ${stage}`)
            .join(" · "),
        ),
      ),
      names.length
        ? table(
            "streams",
            [
              ["Stream"],
              ["Status"],
              ["Writes", "number"],
              [axis ? axisView(axis) : "Loaded", "timeline"],
              ["Synced", "number"],
            ],
            names.map((name) => rows(name, streams[name], axis)),
          )
        : emptyState("No stream matches", "Try a shorter search."),
    ];
  }

  return { view };
}
