// The view that creates a pipeline, or edits one.

import { ApiError, request } from "../api.js";
import { fill, h } from "../dom.js";
import { errorNotice, toast } from "../notices.js";
import { connectionCheck, discover } from "./check.js";
import { forgetSecrets } from "./config_form.js";
import { SIDES, loadConnectors, loadCredentials } from "./connectors.js";
import { VERBATIM, clearProblemAt, clearProblems, labelled, showAtField } from "./fields.js";
import { labelsForm } from "./labels_form.js";
import { guardChanges } from "./leaving.js";
import { editable, saveEdit } from "./save.js";
import { sideForm } from "./side_form.js";
import { streamsForm } from "./streams_form.js";
import { same } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */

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
    Boolean(initial?.default_streams),
  );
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
    ],
    catalog: streams.catalog,

    /** @returns {Json} */
    read: () => ({
      id: stored?.id ?? (id.value.trim() || undefined),
      desired_status: paused.control.checked ? "paused" : undefined,
      labels: labels.read(),
      source: source.read(),
      destination: destination.read(),
      streams: streams.read(),
      default_streams: initial?.default_streams,
      schedules: initial?.schedules,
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
  const check = connectionCheck(stored?.id, signal);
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
  const form = h(
    "form",
    { class: "stack editor", novalidate: true, oninput, onsubmit },
    parts,
    check.element,
    failure,
    skip.element,
    h("div", { class: "editor-buttons" }, cancel, buttons),
  );
  let busy = false;
  let saved = false;

  /** @param {Event} event */
  function oninput(event) {
    clearProblemAt(event);
    if (event.target !== skip.control) check.clear();
  }

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    void attempt(save);
  }

  /** @param {boolean} value */
  function setBusy(value) {
    busy = value;
    for (const button of buttons) button.ariaDisabled = String(busy);
  }

  /** @param {(draft: Json) => Promise<void>} action */
  async function attempt(action) {
    if (busy) return;
    setBusy(true);
    clearProblems(form);
    fill(failure);
    try {
      await action(fields.read());
    } catch (error) {
      if (!signal.aborted && !showAtField(form, error)) {
        fill(failure, errorNotice(error));
        failure.scrollIntoView({ block: "center" });
        // Valid keys that are refused with no field named have failed their check.
        if (error instanceof ApiError && error.status === 400) skip.element.hidden = false;
      }
    }
    setBusy(false);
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

  /** @param {Json} draft */
  async function save(draft) {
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
