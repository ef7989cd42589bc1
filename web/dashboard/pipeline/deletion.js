// The questions that are asked before a pipeline is deleted.

import { request } from "../api.js";
import { choice, confirmDialog, paragraphs } from "../dialog.js";
import { h } from "../dom.js";
import { lastingToast, toast } from "../notices.js";
import { connectorName } from "../parts.js";

/** @typedef {import("./pipeline.js").Context} Context */
/** @typedef {import("../types.js").Pipeline} Pipeline */

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 * @param {import("../api.js").Query} query
 */
async function sendDeletion(context, { id, generation }, query) {
  // If someone has edited it since, the question may have named the wrong destination.
  const headers = { "If-Match": String(generation) };
  context.deleting = true;
  /** @type {{status?: string, left_behind?: import("../api.js").Problem[]}} */
  const answer = await request("DELETE", context.path, { query, headers }).catch((error) => {
    context.deleting = false;
    throw error;
  });
  // With force, the question has said what stays.
  if (answer.left_behind && !query.force)
    lastingToast(`The deletion of ${id} could not remove everything`, answer.left_behind);
  else
    toast(
      `${answer.status ? "Deleting" : "Deleted"} ${id}. Its rows ` +
        `${query.drop_data ? "go too" : "stay"}.`,
    );
  location.replace("#/");
}

/** @param {import("../types.js").Side} destination */
function whatIsDropped({ type }) {
  if (type === "google_sheets") return "The rows are deleted from the spreadsheet. Its tabs stay.";
  if (type === "postgres" || type === "sqlite")
    return (
      "The rows of its Stripe accounts are deleted from its streams’ tables. The tables " +
      "themselves stay, and so do rows of other accounts."
    );
  return `The teardown of the program “${type}” is run, which may drop all that it holds.`;
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 */
export function remove(context, pipeline) {
  const { id, destination } = pipeline;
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
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => (proof.hidden = typed.disabled = target.value === "false");
  const radio = { type: "radio", name: "drop_data", oninput };

  return confirmDialog({
    title: `Delete “${id}”?`,
    body: [
      paragraphs(
        "Syncing ends, and its settings, history and log are removed for good. So is a " +
          "webhook endpoint that it made in Stripe.",
      ),
      h(
        "fieldset",
        { class: "stack tight", "aria-label": "Its data" },
        choice(
          { ...radio, value: "false", checked: true },
          "Keep the data",
          `Its rows stay in ${connectorName(destination)}, and are no longer updated.`,
        ),
        choice({ ...radio, value: "true" }, "Delete the data too", whatIsDropped(destination)),
      ),
      proof,
    ],
    confirm: "Delete",
    danger: true,
    act: (fields) =>
      sendDeletion(context, pipeline, { drop_data: fields.get("drop_data") === "true" }),
  });
}

/**
 * @param {Context} context
 * @param {Pipeline} pipeline
 */
export function forget(context, pipeline) {
  return confirmDialog({
    title: `Delete “${pipeline.id}” without its teardown?`,
    body: paragraphs(
      "This is for a destination that no longer exists. If it does exist, the rows that are " +
        "left stay, and no other pipeline can have its streams until you release them by hand. " +
        "A webhook endpoint that it made may stay in Stripe.",
    ),
    confirm: "Force delete",
    danger: true,
    act: () => sendDeletion(context, pipeline, { force: true }),
  });
}
