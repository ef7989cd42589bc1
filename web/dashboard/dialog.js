// Asks before something is done, and stays open to show why it failed.

import { fill, h } from "./dom.js";
import { errorNotice, toast } from "./notices.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {import("./dom.js").Child} body Its fields must be valid before the button works.
 * @property {string} confirm The button's text.
 * @property {boolean} [danger]
 * @property {(fields: FormData, signal: AbortSignal) => Promise<unknown>} act The signal aborts
 *   if the user cancels meanwhile.
 */

/** For a change that was sent and not answered. */
export const STOPPED_WAITING = "Stopped waiting. If the daemon got the request, it may still act.";

/** @param {string[]} texts */
export const paragraphs = (...texts) => texts.map((text) => h("p", {}, text));

/**
 * @param {import("./dom.js").Attributes} input
 * @param {string} name
 * @param {string} [help]
 */
export function choice(input, name, help) {
  return h(
    "label",
    { class: "choice" },
    h("input", input),
    h("span", {}, name),
    help && h("small", {}, help),
  );
}

/**
 * Resolves, once the dialog has closed, to whether `act` succeeded.
 * @param {Question} question
 * @returns {Promise<boolean>}
 */
export function confirmDialog({ title, body, confirm, danger, act }) {
  const failure = h("div", { class: "stack", role: "alert" });
  const cancel = h("button", { type: "button", onclick: dismiss }, "Cancel");
  const submit = h("button", { class: danger ? "primary danger" : "primary" }, confirm);
  const form = h(
    "form",
    { class: "stack", onsubmit, oninput: refreshButton },
    h("h2", { id: "dialog-title" }, title),
    body,
    failure,
    h("div", { class: "dialog-buttons" }, cancel, submit),
  );
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  const closed = new AbortController();
  let acting = false;

  function dismiss() {
    dialog.close();
  }

  function refreshButton() {
    submit.ariaDisabled = String(acting || form.matches(":invalid"));
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (acting) return;
    acting = true;
    refreshButton();
    fill(failure);
    try {
      await act(new FormData(form), closed.signal);
      dialog.close("done");
    } catch (error) {
      fill(failure, errorNotice(error));
    }
    acting = false;
    refreshButton();
  }

  document.body.append(dialog);
  refreshButton();
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      if (acting) toast(STOPPED_WAITING);
      closed.abort();
      dialog.remove();
      resolve(dialog.returnValue === "done");
    }),
  );
}
