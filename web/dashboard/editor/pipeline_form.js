// The view that creates a pipeline, or edits one.

import { ApiError, request } from "../api.js";
import { STOPPED_WAITING } from "../dialog.js";
import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { errorNotice, toast } from "../notices.js";
import { connectionCheck, discover } from "./check.js";
import { forgetSecrets } from "./config_form.js";
import { SIDES, loadConnectors, loadCredentials } from "./connectors.js";
import {
  VERBATIM,
  clearProblemAt,
  clearProblems,
  goToMistake,
  labelled,
  showAtFields,
} from "./fields.js";
import { labelsForm } from "./labels_form.js";
import { guardChanges } from "./leaving.js";
import { editable, saveEdit } from "./save.js";
import { schedulesForm } from "./schedules_form.js";
import { sideForm } from "./side_form.js";
import { streamsForm } from "./streams_form.js";
import { same } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */
/** @typedef {{action: unknown, stopped: AbortController}} Attempt */

/**
 * @param {string} title
 * @param {string} purpose
 * @param {import("../dom.js").Child[]} children
 */
function part(title, purpose, ...children) {
  return h(
    "section",
    { class: "card editor-part", "aria-label": title },
    h("header", {}, h("h2", {}, title), h("p", { class: "muted small" }, purpose)),
    h("div", { class: "stack" }, ...children),
  );
}

/**
 * @param {string} path
 * @param {string} title
 * @param {string} help
 */
function switchField(path, title, help) {
  const control = h("input", { type: "checkbox" });
  return { control, element: labelled({ path, title, help, control }) };
}

/**
 * The fields of a whole pipeline.
 * @param {{stored?: Json, initial?: Json}} pipelines The daemon's, and what the fields start with.
 * @param {import("./connectors.js").Connectors} connectors
 * @param {Json[]} credentials
 * @param {AbortSignal} signal
 */
function pipelineFields({ stored, initial }, connectors, credentials, signal) {
  const id = h("input", VERBATIM);
  const help =
    "3 to 64 letters, digits, _ and -, with a letter or digit first. It cannot be changed later. " +
    "Left empty, one is made up.";
  const paused = switchField("desired_status", "Create it paused", "It waits until you start it.");
  const labels = labelsForm(initial?.labels);
  const [source, destination] = SIDES.map((side) =>
    sideForm(side, connectors[side], { stored, initial }, credentials),
  );
  const streams = streamsForm(
    initial?.streams?.length ? initial.streams : undefined,
    async () => discover(stored, source.read(), signal),
    Boolean(stored),
    initial?.default_streams,
  );
  const schedules = schedulesForm(initial?.schedules);
  source.element.addEventListener("change", streams.sourceChanged);
  if (stored) void streams.load();

  return {
    parts: [
      part(
        "Pipeline",
        "How you find it again.",
        !stored && labelled({ path: "id", title: "Id", control: id, help }),
        labels.element,
        !stored && paused.element,
      ),
      part("Source", "Where the data comes from.", source.element),
      part("Destination", "Where the copy is kept.", destination.element),
      part("Streams", "Each becomes a table.", streams.element),
      part("Schedules", "Checks and exports that run by themselves.", schedules.element),
    ],
    catalog: streams.catalog,

    /** @returns {Json} */
    read: () => ({
      id: stored?.id ?? (id.value.trim() || undefined),
      desired_status: paused.control.checked ? "paused" : undefined,
      labels: labels.read(),
      source: source.read(),
      destination: destination.read(),
      ...streams.read(),
      schedules: schedules.read(),
    }),
  };
}

/** @param {import("../views.js").Page} page */
export async function showPipelineForm({ root, id, signal }) {
  const [connectors, credentials, first] = await Promise.all([
    loadConnectors(signal),
    loadCredentials(signal),
    id ? request("GET", `/pipelines/${id}`, { signal }) : undefined,
  ]);
  let stored = first;
  let fields = pipelineFields({ stored, initial: stored }, connectors, credentials, signal);
  let untouched = fields.read();
  const parts = h("div", { class: "stack" }, fields.parts);
  const check = connectionCheck(stored?.id);
  const failure = h("div", { class: "stack", role: "alert" });
  const skip = switchField(
    "skip_check",
    "Save without checking the connections",
    "The pipeline will fail, and try again, until they work.",
  );
  const back = stored ? `#/pipelines/${stored.id}` : "#/";
  const cancel = h("a", { class: "button", href: back }, "Cancel");
  const buttons = [
    h("button", { type: "button", onclick: () => attempt(check.start) }, "Check connections"),
    h("button", { class: "primary" }, stored ? "Review changes" : "Create pipeline"),
  ];
  const stop = h("button", { type: "button", hidden: true, onclick: stopWaiting }, "Stop waiting");
  const mistakes = h("button", { type: "button", class: "link mistakes", hidden: true, onclick });
  const form = h(
    "form",
    { class: "stack editor", novalidate: true, oninput, onkeydown, onsubmit },
    parts,
    check.element,
    failure,
    skip.element,
    h("div", { class: "editor-buttons" }, cancel, mistakes, stop, buttons),
  );
  /** @type {Attempt | undefined} */
  let underWay;
  let saved = false;

  /** @param {Event} event */
  function oninput(event) {
    clearProblemAt(event);
    countMistakes();
    if (event.target !== skip.control) check.clear();
  }

  function onclick() {
    goToMistake(form);
  }

  function countMistakes() {
    const { length } = form.querySelectorAll(".field-error");
    mistakes.textContent = plural(length, "mistake");
    mistakes.hidden = !length;
  }

  /**
   * People end a field with Enter, long before they have seen the rest of the form.
   * @param {KeyboardEvent} event
   */
  function onkeydown(event) {
    const isField = event.target instanceof Element && event.target.matches("input, select");
    if (event.key === "Enter" && isField) event.preventDefault();
  }

  function stopWaiting() {
    if (underWay?.action === save) toast(STOPPED_WAITING);
    underWay?.stopped.abort();
  }

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    void attempt(save);
  }

  /** @param {Attempt | undefined} value */
  function setUnderWay(value) {
    underWay = value;
    stop.hidden = !value;
    for (const button of buttons) button.ariaDisabled = String(Boolean(value));
    countMistakes();
  }

  /** @param {unknown} error */
  function showFailure(error) {
    const unplaced = showAtFields(form, error);
    fill(failure, unplaced.map((problem) => errorNotice(problem)));
    if (form.querySelector(".field-error")) return;
    failure.scrollIntoView({ block: "center" });
    // Valid keys that are refused with no field named have failed their check.
    if (error instanceof ApiError && error.status === 400) skip.element.hidden = false;
  }

  /** @param {(draft: Json, signal: AbortSignal) => Promise<void>} action */
  async function attempt(action) {
    if (underWay) return;
    const stopped = new AbortController();
    const either = AbortSignal.any([signal, stopped.signal]);
    clearProblems(form);
    fill(failure);
    setUnderWay({ action, stopped });
    try {
      await action(fields.read(), either);
    } catch (error) {
      if (!either.aborted) showFailure(error);
    }
    setUnderWay(undefined);
  }

  /**
   * @param {Json} theirs
   * @param {Json} initial
   */
  function overtaken(theirs, initial) {
    stored = theirs;
    untouched = editable(stored);
    forgetSecrets(parts);
    fields = pipelineFields({ stored, initial }, connectors, credentials, signal);
    fill(parts, fields.parts);
    check.clear();
  }

  /**
   * @param {Json} draft
   * @param {AbortSignal} signal
   */
  async function save(draft, signal) {
    const skipCheck = skip.control.checked;
    if (stored) {
      const known = { connectors, credentials, catalog: fields.catalog() };
      saved = await saveEdit({ stored, draft, skipCheck, known, overtaken, signal });
      if (saved) location.hash = back;
    } else {
      const query = { skip_check: skipCheck || null };
      const created = await request("POST", "/pipelines", { body: draft, query, signal });
      saved = true;
      toast(`Created ${created.id}.`);
      location.hash = `#/pipelines/${created.id}`;
    }
  }

  function hasChanges() {
    try {
      return !saved && !same(fields.read(), untouched);
    } catch {
      return true; // what cannot be read has been typed
    }
  }

  if (signal.aborted) return;
  skip.element.hidden = true;
  guardChanges(hasChanges, signal);
  signal.addEventListener("abort", () => forgetSecrets(form));
  fill(
    root,
    h(
      "div",
      { class: "editor" },
      h(
        "p",
        { class: "crumbs" },
        h("a", { href: "#/" }, "Pipelines"),
        stored && [" / ", h("a", { href: back }, stored.id)],
      ),
      h("h1", {}, stored ? `Edit ${stored.id}` : "New pipeline"),
    ),
    form,
  );
}
