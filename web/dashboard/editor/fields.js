// Labelled controls, and the errors that the API gives for them.

import { ApiError } from "../api.js";
import { h } from "../dom.js";
import { remedy } from "../notices.js";
import { adviceFor } from "../remedies.js";

/** @typedef {import("../api.js").Problem} Problem */
/** @typedef {import("../dom.js").Child} Child */

/** For inputs of ids, keys and addresses, which a browser must neither correct nor remember. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

let serial = 0;

/**
 * No control has a name, so no submission can put its value in a URL.
 * @param {object} field
 * @param {string} field.path What the API calls it in an error.
 * @param {string} field.title
 * @param {HTMLElement} field.control
 * @param {string} [field.help]
 * @param {Child} [field.aside] Shown at the end of the title's line.
 */
export function labelled({ path, title, control, help, aside }) {
  const id = (control.id = `field-${++serial}`);
  const label = h("label", { for: id }, title);
  const note = h("small", { id: `${id}-help`, hidden: !help }, help);
  control.setAttribute("aria-describedby", `${note.id} ${id}-error`);
  return control.matches("[type=checkbox]")
    ? h("div", { class: "choice", "data-field": path }, control, label, note)
    : h(
        "div",
        { class: "field", "data-field": path },
        h("div", { class: "field-title" }, label, aside),
        control,
        note,
      );
}

/**
 * A fault that the form finds itself, in the shape of the API's.
 * @param {string} field
 * @param {string} message
 */
export const invalid = (field, message) => new ApiError(400, { field, message });

/**
 * An error for a place away from its field, which it then calls by its label.
 * @param {unknown} error
 * @returns {Problem}
 */
export function retitled(error) {
  const { field = "", message, hint } = /** @type {Problem} */ (error);
  const label = document.querySelector(`[data-field="${CSS.escape(field)}"] label[for]`);
  const named = label && message.startsWith(`${field}: `);
  return { message: named ? label.textContent + message.slice(field.length) : message, hint };
}

/** @param {HTMLElement} scope */
export function clearProblems(scope) {
  for (const each of scope.querySelectorAll(".field-error")) each.remove();
  for (const each of scope.querySelectorAll("[aria-invalid]")) each.ariaInvalid = null;
}

/**
 * Drops the error of the field that is being corrected.
 * @param {Event} event
 */
export function clearProblemAt({ target }) {
  const field = target instanceof Element && target.closest("[data-field]");
  if (field instanceof HTMLElement) clearProblems(field);
}

/**
 * The API speaks of JSON, which someone who fills in a form has not written.
 * @param {string} message
 */
const sentence = (message) =>
  message
    .replace('of the JSON type "number"', "a number, such as 5 or 0.5")
    .replace('of the JSON type "integer"', "a whole number, in digits alone")
    .replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));

/**
 * Shows a mistake at the innermost field that holds what it names.
 * @param {HTMLElement} scope
 * @param {Problem} mistake
 * @returns {boolean} False if there is no such field.
 */
function showAtField(scope, { code, field, message, hint }) {
  const path = field ?? (code === "already_exists" ? "id" : "");
  const place = [...scope.querySelectorAll("[data-field]")].findLast((each) => {
    const own = each.getAttribute("data-field");
    const holds = path === own || path.startsWith(`${own}.`) || path.startsWith(`${own}[`);
    return holds && !each.closest("[hidden]");
  });
  if (!place) return false;

  const own = place.getAttribute("data-field") ?? "";
  const text = message.startsWith(own)
    ? message.slice(own.length).replace(/^(: |\.)/, "")
    : message;
  const control = place.querySelector(":scope > :is(input, select, textarea)");
  const note = h(
    "div",
    { class: "field-error", role: "alert", tabindex: -1, id: control && `${control.id}-error` },
    h("p", {}, sentence(text)),
    remedy(adviceFor({ code, message, hint })),
  );
  place.append(note);
  place.closest("details")?.setAttribute("open", "");
  control?.setAttribute("aria-invalid", "true");
  return true;
}

/**
 * Goes to the first field that shows a mistake.
 * @param {HTMLElement} scope
 */
export function goToMistake(scope) {
  const note = scope.querySelector(".field-error");
  const target = note?.parentElement?.querySelector(":scope > [aria-invalid]") ?? note;
  note?.closest("details")?.setAttribute("open", "");
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  note?.scrollIntoView({ block: "center" });
}

/**
 * Shows each mistake of an error at its field, and goes to the first.
 * @param {HTMLElement} scope
 * @param {unknown} error
 * @returns {Problem[]} Those that have no field here.
 */
export function showAtFields(scope, error) {
  const listed = error instanceof ApiError ? error.mistakes : undefined;
  const mistakes = listed?.length ? listed : [/** @type {Problem} */ (error)];
  const unplaced = mistakes.filter((mistake) => !showAtField(scope, mistake));
  goToMistake(scope);
  return unplaced;
}
