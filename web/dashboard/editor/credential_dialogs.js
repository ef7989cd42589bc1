// Adding, rotating and deleting a credential.

import { request } from "../api.js";
import { confirmDialog } from "../dialog.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { toast } from "../notices.js";
import { configForm, forgetSecrets } from "./config_form.js";
import { configOf, propertiesOf } from "./connectors.js";
import { VERBATIM, clearProblemAt, clearProblems, labelled, showAtFields } from "./fields.js";
import { same } from "./values.js";

/** @typedef {import("./connectors.js").Json} Json */
/** @typedef {import("./connectors.js").Connector} Connector */

const NEW_PLACE = "If more than the password changes in the URL, every stream is loaded again.";

/**
 * @param {Connector} connector
 * @param {Json} stored
 */
function credentialForm(connector, stored) {
  /** @type {(key: string, schema: Json) => boolean} */
  const offers = (key, schema) => schema["x-secret"] || schema["x-credential"] || key in stored;
  return configForm({ path: connector.type, connector, stored, offers });
}

/**
 * A dialog whose errors appear at its fields, and whose secrets end with it.
 * @param {{title: string, confirm: string, act: (signal: AbortSignal) => Promise<void>}} question
 * @param {import("../dom.js").Child[]} children
 */
async function askForSecrets({ title, confirm, act }, ...children) {
  const body = h("div", { class: "stack", oninput: clearProblemAt }, ...children);
  const done = await confirmDialog({
    title,
    confirm,
    body,
    async act(_, signal) {
      clearProblems(body);
      try {
        await act(signal);
      } catch (error) {
        throw showAtFields(body, error)[0] ?? new Error("Nothing was saved.");
      }
    },
  });
  forgetSecrets(body);
  return done;
}

/**
 * Resolves to the new credential as the daemon shows it, unless the user cancels.
 * @param {Connector[]} connectors
 * @returns {Promise<Json | undefined>}
 */
export async function addCredential(connectors) {
  const id = h("input", VERBATIM);
  const forms = connectors.map((connector) => credentialForm(connector, {}));
  const kind = h("select", { onchange }, connectors.map(({ title }) => h("option", {}, title)));
  /** @type {Json | undefined} */
  let added;

  function onchange() {
    forms.forEach(({ element }, index) => (element.hidden = index !== kind.selectedIndex));
  }

  /** @param {AbortSignal} signal */
  async function act(signal) {
    const { type } = connectors[kind.selectedIndex];
    const keys = forms[kind.selectedIndex].read();
    if (!Object.keys(keys).length) throw new Error("Enter the secret that it is to hold.");
    const body = { id: id.value.trim(), type, [type]: keys };
    added = await request("POST", "/credentials", { body, signal });
    toast(`Added ${body.id}.`);
  }

  onchange();
  await askForSecrets(
    { title: "Add a credential", confirm: "Add credential", act },
    labelled({ path: "id", title: "Id", control: id, help: "The name by which pipelines use it." }),
    connectors.length > 1 && labelled({ path: "type", title: "For", control: kind }),
    forms.map(({ element }) => element),
  );
  return added;
}

/**
 * @param {Json} credential
 * @param {Connector} connector
 */
export function rotateCredential(credential, connector) {
  const { id, type, used_by: users } = credential;
  const stored = configOf(credential);
  const form = credentialForm(connector, stored);
  // The dialog would begin at "Remove".
  form.element.querySelector("[type=password], .masked")?.setAttribute("autofocus", "");
  const namesPlace = propertiesOf(connector).some(
    ([key, schema]) => key in stored && schema["x-secret"] && schema["x-reloads"],
  );

  // Only what differs is sent, so another's change of another key stays.
  /** @param {AbortSignal} signal */
  async function act(signal) {
    const wanted = form.read();
    const changes = Object.keys({ ...stored, ...wanted })
      .filter((key) => !same(stored[key], wanted[key]))
      .map((key) => [key, wanted[key] ?? null]);
    if (!changes.length) throw new Error("Enter a new value for at least one field.");
    const body = { [type]: Object.fromEntries(changes) };
    await request("PATCH", `/credentials/${id}`, { body, signal });
    toast(`Rotated ${id}.`);
  }

  return askForSecrets(
    { title: `Rotate ${id}`, confirm: "Rotate credential", act },
    h(
      "p",
      { class: "muted" },
      users
        ? `It is used by ${plural(users, "pipeline")}. The new secret is tried first, ` +
            "and the old one stays unless it works."
        : "No pipeline uses it, so the new secret cannot be tried.",
    ),
    users > 0 &&
      namesPlace &&
      h("p", { class: "notice warn" }, NEW_PLACE),
    form.element,
  );
}

/** @param {Json} credential */
export function deleteCredential({ id }) {
  return confirmDialog({
    title: `Delete ${id}?`,
    body: h(
      "p",
      {},
      "The daemon forgets its secrets for good. They stay valid until you revoke them where they " +
        "were made.",
    ),
    confirm: "Delete credential",
    danger: true,
    async act(_, signal) {
      await request("DELETE", `/credentials/${id}`, { signal });
      toast(`Deleted ${id}.`);
    },
  });
}
