// What an admin can do to a pipeline. Each question says what will happen to the data.

import { request } from "../api.js";
import { choice, confirmDialog, paragraphs } from "../dialog.js";
import { h } from "../dom.js";
import { toast } from "../notices.js";
import { forget, remove } from "./deletion.js";
import { named } from "../verdict.js";
import { jobUnderWay } from "./jobs.js";

/** @typedef {import("./pipeline.js").Context} Context */
/** @typedef {import("../types.js").Pipeline} Pipeline */
/** @typedef {import("../types.js").PipelineStatus} PipelineStatus */

/**
 * @param {Context} context
 * @param {import("../dialog.js").Question} question
 */
async function ask({ refresh }, question) {
  if (await confirmDialog(question)) refresh();
}

/**
 * @param {Context} context
 * @param {"active" | "paused"} status
 */
const desire = ({ path }, status) => request("PATCH", path, { body: { desired_status: status } });

/** @param {string} pipeline */
async function hastenTeardown(pipeline) {
  /** @type {import("../types.js").List<import("../types.js").Job>} */
  const { data } = await request("GET", "/jobs", { query: { pipeline, state: "queued" } });
  for (const { id } of data) await request("POST", `/jobs/${id}/retry`);
}

/**
 * @param {Context} context
 * @param {PipelineStatus} status
 */
async function retry(context, { id, desired_status: desired }) {
  toast(
    await (desired === "deleted" ? hastenTeardown(id) : desire(context, "active")).then(
      () => "Trying again.",
      (error) => error.message,
    ),
  );
  context.refresh();
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 */
function pause(context, { id }) {
  return ask(context, {
    title: `Pause “${id}”?`,
    body: paragraphs(
      "The run stops at a checkpoint, and no more is read from Stripe. Every row stays, but " +
        "falls behind until you start it again. Webhooks are kept for then.",
      "Stripe keeps events for 30 days. After a longer pause, everything is listed again.",
    ),
    confirm: "Pause",
    act: () => desire(context, "paused"),
  });
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 */
function start(context, { id }) {
  return ask(context, {
    title: `Start “${id}”?`,
    body: paragraphs(
      "It loads what is not loaded yet, and applies what has changed in Stripe meanwhile, " +
        "deletions included. What is loaded stays loaded.",
    ),
    confirm: "Start",
    act: () => desire(context, "active"),
  });
}

/** @param {PipelineStatus} status */
function streamChoice({ streams }) {
  const names = Object.keys(streams).sort();
  const summary = h("summary", {}, "Streams: all");
  const boxes = h(
    "div",
    { class: "stream-choice", oninput },
    names.map((name) => choice({ type: "checkbox", name: "streams", value: name }, name)),
  );

  function oninput() {
    const { length } = boxes.querySelectorAll(":checked");
    summary.textContent = `Streams: ${length ? `${length} of ${names.length}` : "all"}`;
  }

  return names.length > 1 && h("details", {}, summary, boxes);
}

/**
 * @param {Context} context
 * @param {"verify" | "resync"} kind
 * @param {FormData} fields They are named as the route's parameters.
 */
function startJob({ path }, kind, fields) {
  const query = Object.fromEntries(
    [...fields.keys()].map((name) => [name, fields.getAll(name).join(",")]),
  );
  return request("POST", `${path}/${kind}`, { query: { ...query, wait: false } });
}

/** @param {Pipeline} pipeline */
function removal({ destination }) {
  return destination[destination.type]?.on_delete === "mark" ? "marked as deleted" : "deleted";
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 * @param {PipelineStatus} status
 */
function verify(context, pipeline, status) {
  return ask(context, {
    title: `Verify “${pipeline.id}”?`,
    body: [
      paragraphs(
        "Each row is compared with Stripe, field by field. That costs as many reads as a " +
          "first load. Unless you ask for a repair, it only reports.",
      ),
      choice(
        { type: "checkbox", name: "repair", value: "true" },
        "Repair what differs",
        "Missing and different rows are written from Stripe. Rows whose objects are gone are " +
          `${removal(pipeline)}.`,
      ),
      streamChoice(status),
    ],
    confirm: "Verify",
    act: (fields) => startJob(context, "verify", fields),
  });
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 * @param {string[]} streams
 */
export function repair(context, pipeline, streams) {
  const query = { repair: true, streams: streams.join(","), wait: false };
  return ask(context, {
    title: `Repair “${pipeline.id}”?`,
    body: paragraphs(
      `This compares ${named(streams) || "every stream"} with Stripe again.`,
      "Missing and different rows are written from Stripe. Rows whose objects are gone are " +
        `${removal(pipeline)}.`,
    ),
    confirm: "Repair",
    act: () => request("POST", `${context.path}/verify`, { query }),
  });
}

/**
 * The pipeline, for the buttons of a remedy.
 * @param {Context} context
 * @param {PipelineStatus} status
 * @param {Pipeline} pipeline
 * @returns {import("../offers.js").Subject}
 */
export function subjectOf(context, status, pipeline) {
  const acts = {
    retry: () => retry(context, status),
    start: () => start(context, pipeline),
    verify: () => verify(context, pipeline, status),
    repair: () => repair(context, pipeline, Object.keys(status.drifted_streams)),
  };
  const { id, desired_status: desired } = status;
  const { admin, showTab } = context;
  return { ids: [id], desired, pipeline, admin, showTab, act: (name) => acts[name]() };
}

function rangeChoice() {
  const after = h("input", {
    type: "date",
    name: "created_after",
    min: "1970-01-02",
    max: "9999-12-31",
    oninput,
  });
  const before = h("input", {
    type: "date",
    name: "created_before",
    min: "1970-01-02",
    max: "9999-12-31",
    oninput,
  });

  function oninput() {
    const empty = before.value && after.value >= before.value;
    before.setCustomValidity(empty ? "This must be later than the first day." : "");
  }

  return h(
    "div",
    { class: "pair" },
    h("label", { class: "field" }, h("span", {}, "Created from (UTC)"), after),
    h("label", { class: "field" }, h("span", {}, "Created before (UTC)"), before),
  );
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 * @param {PipelineStatus} status
 */
function resync(context, pipeline, status) {
  return ask(context, {
    title: `Resync “${pipeline.id}”?`,
    body: [
      paragraphs(
        "Rows are read from Stripe again and overwritten in place. No table is emptied or " +
          "dropped. It costs up to as many reads as a first load.",
        `Rows whose objects are gone are ${removal(pipeline)}, unless you give a date.`,
      ),
      rangeChoice(),
      streamChoice(status),
    ],
    confirm: "Resync",
    act: (fields) => startJob(context, "resync", fields),
  });
}

/**
 * @param {Context} context
 * @param {import("../types.js").Job} job
 */
export function cancelJob(context, { id, kind }) {
  return ask(context, {
    title: `Stop this ${kind}?`,
    body: paragraphs(
      `Whatever it has written stays, and the pipeline goes on. A new ${kind} starts from the ` +
        "beginning.",
    ),
    confirm: `Stop the ${kind}`,
    act: () => request("POST", `/jobs/${id}/cancel`),
  });
}

/**
 * @param {Context} context
 * @param {PipelineStatus} status
 * @param {Pipeline} pipeline
 */
export function actionButtons(context, status, pipeline) {
  /**
   * @param {string} text
   * @param {(context: Context, pipeline: Pipeline, status: PipelineStatus) => unknown} action
   * @param {{danger?: boolean, obstacle?: string}} options
   */
  function button(text, action, { danger, obstacle } = {}) {
    return h(
      "button",
      {
        class: danger && "danger",
        title: obstacle,
        "aria-disabled": obstacle && "true",
        onclick: () => (obstacle ? toast(obstacle) : action(context, pipeline, status)),
      },
      text,
    );
  }

  if (status.desired_status === "deleted")
    return h("div", { class: "row actions" }, button("Force delete", forget, { danger: true }));
  const paused = status.desired_status === "paused";
  const job = jobUnderWay(status);
  const obstacle = paused
    ? "Start the pipeline first."
    : job
      ? `A ${job.kind} is under way.`
      : undefined;
  return h(
    "div",
    { class: "row actions" },
    paused ? button("Start", start) : button("Pause", pause),
    button("Verify", verify, { obstacle }),
    button("Resync", resync, { obstacle }),
    h("a", { class: "button", href: `#/pipelines/${status.id}/edit` }, "Edit"),
    button("Delete", remove, { danger: true }),
  );
}
