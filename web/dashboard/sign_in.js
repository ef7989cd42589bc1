// Asks for a token, and keeps it once the daemon has accepted it.

import { ApiError, request } from "./api.js";
import { fill, h } from "./dom.js";
import { hasUnsavedChanges } from "./editor/leaving.js";
import { errorNotice } from "./notices.js";
import { beginSession, renewSessionBy } from "./session.js";

const REFUSED = {
  message: "The daemon does not know this token.",
  hint: "Copy the last word of your line in its token file.",
};
const TOO_WEAK = { message: "This token may only read, so it could not save your work." };
const EXPIRED =
  "The daemon no longer accepts your token. What you have entered is kept while you sign in again.";

/** @type {Promise<boolean> | undefined} */
let renewal;

/**
 * @param {string | undefined} reason Why the last session ended.
 * @param {() => void} signedIn
 * @param {boolean} [needsAdmin]
 */
export function signInForm(reason, signedIn, needsAdmin) {
  // It has no name, so no submission of the form can put it in a URL.
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const failure = h(
    "div",
    { class: "stack", role: "alert" },
    reason && errorNotice({ message: reason }, { tone: "warn" }),
  );

  /** @param {unknown} problem */
  function refuse(problem) {
    fill(failure, errorNotice(problem));
    input.select();
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const token = input.value.trim();
    // fetch() throws on what a header cannot hold, which would look like a lost connection.
    if (!/^[!-~]+$/.test(token)) return refuse(REFUSED);
    try {
      const { role } = await request("GET", "/caller", { token });
      if (needsAdmin && role !== "admin") return refuse(TOO_WEAK);
    } catch (error) {
      return refuse(error instanceof ApiError && error.status === 401 ? REFUSED : error);
    }
    beginSession(token);
    signedIn();
  }

  return h(
    "form",
    { class: "card stack sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    failure,
    h(
      "label",
      { class: "field" },
      h("span", {}, "Token"),
      input,
      h("small", {}, "From the daemon’s token file. Only this tab keeps it."),
    ),
    h("button", { class: "primary" }, "Sign in"),
  );
}

/**
 * Asks over the page, which stays as it is. Resolves to whether there is a new token.
 * @returns {Promise<boolean>}
 */
function signInOverPage() {
  const form = signInForm(EXPIRED, () => dialog.close("signed in"), true);
  const onclick = () => dialog.close("signed out");
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: "renewal", "aria-label": "Sign in again" }, form);
  form.append(h("button", { type: "button", onclick }, "Discard it and sign out"));
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      // A stray Escape must not cost the user their work.
      if (!dialog.returnValue) return dialog.showModal();
      dialog.remove();
      renewal = undefined;
      resolve(dialog.returnValue === "signed in");
    }),
  );
}

renewSessionBy(() => {
  const hasWork = hasUnsavedChanges() || document.querySelector("dialog[open]") !== null;
  return renewal ?? (hasWork && (renewal = signInOverPage()));
});
