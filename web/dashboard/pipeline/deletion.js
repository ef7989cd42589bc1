// The questions that are asked before a pipeline is deleted. The daemon says what would go.

import { ApiError, request } from "../api.js";
import { choice, confirmDialog, paragraphs } from "../dialog.js";
import { fill, h } from "../dom.js";
import { errorNotice, lastingToast, loadingState, toast } from "../notices.js";
import { connectorName } from "../parts.js";

/** @typedef {import("./pipeline.js").Context} Context */
/** @typedef {import("../types.js").Pipeline} Pipeline */
/** @typedef {import("../api.js").Problem} Problem */
/** @typedef {{drop_data?: boolean, force?: boolean}} Manner */
/** @typedef {{generation: number} & Record<"removes" | "keeps" | "warnings", Problem[]>} Plan */

const OVERTAKEN = "Someone else changed this pipeline meanwhile. Read this again before you go on.";

/**
 * @param {string} title
 * @param {Problem[]} effects
 */
function effectList(title, effects) {
  const items = effects.map(({ message }) => h("li", {}, message));
  return h("section", { "aria-label": title }, h("h3", {}, title), h("ul", {}, items));
}

/**
 * Shows the daemon's dry run, and deletes only what it has shown.
 * @param {Context} context
 * @param {number} generation Of the pipeline on the page.
 */
function plannedDeletion(context, generation) {
  const element = h("div", { class: "stack tight effects", role: "status" });
  /** @type {{plan: Plan, manner: Manner} | undefined} */
  let shown;
  let asking = new AbortController();
  let loading = Promise.resolve();

  /** @param {Manner} manner */
  const show = (manner) => (loading = load(manner));

  /** @param {Manner} manner */
  async function load(manner) {
    asking.abort();
    const { signal } = (asking = new AbortController());
    shown = undefined;
    fill(element, loadingState());
    try {
      const query = { ...manner, dry_run: true };
      /** @type {{plan: Plan}} */
      const { plan } = await request("DELETE", context.path, { query, signal });
      // If this is newer than the plan, the deletion is refused, and both are fetched again.
      /** @type {Pipeline} */
      const { destination } = await request("GET", context.path, { signal });
      shown = { plan, manner };
      fill(
        element,
        h("p", {}, `Its destination is ${connectorName(destination)}. `, placeOf(destination)),
        plan.warnings.map((warning) => errorNotice(warning, { tone: "warn" })),
        effectList("Removed for good", plan.removes),
        effectList("Kept", plan.keeps),
      );
    } catch (error) {
      const again = h("button", { type: "button", onclick: () => show(manner) }, "Ask again");
      if (!signal.aborted) fill(element, errorNotice(error), h("p", {}, again));
    }
  }

  /** @param {AbortSignal} signal */
  async function send(signal) {
    const [seen, awaited] = [shown, loading];
    await awaited;
    if (!shown || awaited !== loading)
      throw new Error("The daemon has not yet said what it would remove.");
    const { plan, manner } = shown;
    // A user who is quicker than the dry run goes ahead only if it has no news.
    if (!seen && plan.generation !== generation) throw new Error(OVERTAKEN);
    if (!seen && manner.drop_data && plan.warnings.length)
      throw new Error("Read the warning first.");
    const headers = { "If-Match": String(plan.generation) };
    context.deleting = true;
    try {
      const answer = await request("DELETE", context.path, { query: manner, headers, signal });
      tell(answer, manner);
      // While the teardown goes on, the page stays, to show how it ends.
      if (answer.status) context.deleting = false;
      else location.replace("#/");
    } catch (error) {
      context.deleting = false;
      if (!(error instanceof ApiError && error.status === 412)) throw error;
      await show(manner);
      throw new Error(OVERTAKEN);
    }
  }

  return { element, show, send, stop: () => asking.abort() };
}

/**
 * The daemon has masked any password in it.
 * @param {import("../types.js").Side} destination
 */
function placeOf(destination) {
  const { path, url, connection_string, spreadsheet_id, schema } =
    destination[destination.type] ?? {};
  const parts = [path, url, connection_string, spreadsheet_id, schema].filter(Boolean);
  return parts.length > 0 && h("code", {}, parts.join(", "));
}

/**
 * @param {{id: string, status?: string, left_behind?: Problem[]}} answer
 * @param {Manner} manner
 */
function tell({ id, status, left_behind: left }, { force }) {
  // With force, the question has said what stays.
  if (left && !force) lastingToast(`The deletion of ${id} could not remove everything`, left);
  else toast(`${status ? "Deleting" : "Deleted"} ${id}.`);
}

/**
 * What the deletion of a pipeline that is gone has left behind.
 * @param {Context} context
 */
export async function leftovers({ path, signal }) {
  try {
    /** @type {import("../types.js").List<Problem>} */
    const { data } = await request("GET", `${path}/leftovers`, { signal });
    const options = /** @type {const} */ ({ title: "Left behind by its deletion", tone: "warn" });
    const notices = data.map((problem) => errorNotice(problem, options));
    return notices.length > 0 && h("div", { class: "stack tight leftovers" }, notices);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    return errorNotice(error, { title: "Its deletion may have left something", tone: "warn" });
  }
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 */
export async function remove(context, { id, generation }) {
  const deletion = plannedDeletion(context, generation);
  const typed = h("input", {
    required: true,
    disabled: true,
    pattern: id,
    title: id,
    autocomplete: "off",
    spellcheck: "false",
  });
  const proof = h(
    "label",
    { class: "field", hidden: true },
    h("span", {}, "Type ", h("code", {}, id), " to delete its rows"),
    typed,
  );
  const radio = { type: "radio", name: "drop_data", oninput };

  /** @param {{target: HTMLInputElement}} event */
  function oninput({ target }) {
    proof.hidden = typed.disabled = target.value === "false";
    void deletion.show({ drop_data: target.value === "true" });
  }

  void deletion.show({});
  await confirmDialog({
    title: `Delete “${id}”?`,
    body: [
      h(
        "fieldset",
        { class: "stack tight", "aria-label": "Its data" },
        choice({ ...radio, value: "false", checked: true }, "Keep the data"),
        choice({ ...radio, value: "true" }, "Delete the data too"),
      ),
      deletion.element,
      proof,
    ],
    confirm: "Delete",
    danger: true,
    act: (_, signal) => deletion.send(signal),
  });
  deletion.stop();
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 */
export async function forget(context, { id, generation }) {
  const deletion = plannedDeletion(context, generation);
  void deletion.show({ force: true });
  await confirmDialog({
    title: `Delete “${id}” without its teardown?`,
    body: [paragraphs("This is for a destination that no longer exists."), deletion.element],
    confirm: "Force delete",
    danger: true,
    act: (_, signal) => deletion.send(signal),
  });
  deletion.stop();
}
