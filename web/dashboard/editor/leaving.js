// Asks before the user leaves a form with changes that are not saved.

import { confirmDialog } from "../dialog.js";
import { h } from "../dom.js";

/** @type {(() => boolean) | null} */
let unsaved = null;

/**
 * @param {() => boolean} hasChanges
 * @param {AbortSignal} signal Ends the guard.
 */
export function guardChanges(hasChanges, signal) {
  unsaved = hasChanges;
  signal.addEventListener("abort", () => (unsaved = null));
  addEventListener("beforeunload", (event) => unsaved?.() && event.preventDefault(), { signal });
}

export const hasUnsavedChanges = () => Boolean(unsaved?.());

/**
 * Calls `leave`, unless there are changes and the user would keep them.
 * @param {() => void} leave
 */
export function askToLeave(leave) {
  if (!unsaved?.()) return leave();
  void confirmDialog({
    title: "Discard your changes?",
    body: h("p", {}, "What you have entered in this form is not saved."),
    confirm: "Discard changes",
    danger: true,
    async act() {
      unsaved = null;
      leave();
    },
  });
}

/**
 * A change of the address cannot be refused, so it is undone, and made again if the user agrees.
 * @param {HashChangeEvent} event
 */
export function mayLeave({ oldURL }) {
  if (!unsaved?.()) return true;
  history.pushState(null, "", oldURL);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  askToLeave(() => history.back());
  return false;
}
