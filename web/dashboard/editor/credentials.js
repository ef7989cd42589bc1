// The view of the stored credentials. It names the keys that each holds, and never a value.

import { queryString } from "../api.js";
import { fill, h, update } from "../dom.js";
import { count, epoch, plural, utc } from "../format.js";
import { emptyState, errorNotice } from "../notices.js";
import { matches } from "../search.js";
import {
  configOf,
  connectorOf,
  loadConnectors,
  loadCredentials,
  takesCredential,
  titleOf,
} from "./connectors.js";
import { addCredential, deleteCredential, rotateCredential } from "./credential_dialogs.js";
import { VERBATIM } from "./fields.js";

/** @typedef {import("./connectors.js").Json} Json */

const MOST_ROWS = 200;

/** @param {import("../views.js").Page} page */
export async function showCredentials({ root, query, admin, signal }) {
  const [sides, first] = await Promise.all([loadConnectors(signal), loadCredentials(signal)]);
  const connectors = [...sides.source, ...sides.destination];
  const search = h("input", {
    ...VERBATIM,
    type: "search",
    value: query.get("search"),
    placeholder: "Search by id",
    "aria-label": "Search credentials",
    oninput: draw,
  });
  const failure = h("div", { class: "stack", role: "alert" });
  const list = h("div", { class: "card credentials" });
  let credentials = first;
  const add = h("button", { class: "primary", onclick: onadd }, "Add a credential");

  async function onadd() {
    const adding = addCredential(connectors.filter(takesCredential));
    await after(adding);
    const added = await adding;
    // The search, or the limit on rows, may hide it.
    if (!added || list.querySelector(`[data-key="${CSS.escape(added.id)}"]`)) return;
    search.value = added.id;
    draw();
  }

  /** @param {Promise<unknown>} change */
  async function after(change) {
    await change;
    try {
      credentials = await loadCredentials(signal);
      fill(failure);
      draw();
      if (document.activeElement === document.body) add.focus({ preventScroll: true });
    } catch (error) {
      fill(failure, errorNotice(error, { title: "This list may be out of date" }));
    }
  }

  /** @param {Json} credential */
  function row(credential) {
    const { id, type, used_by: users, updated_at: updated } = credential;
    const connector = connectorOf(connectors, type);
    const keys = Object.keys(configOf(credential)).map((key) => titleOf(connector, key));
    const href = `#/${queryString({ credential: id })}`;
    const rotate = {
      "aria-label": `Rotate ${id}`,
      disabled: !takesCredential(connector),
      onclick: () => after(rotateCredential(credential, connector)),
    };
    const remove = {
      class: "danger",
      "aria-label": `Delete ${id}`,
      disabled: users > 0,
      title: users > 0 && "A credential that is in use cannot be deleted.",
      onclick: () => after(deleteCredential(credential)),
    };
    return h(
      "tr",
      { "data-key": id },
      h(
        "td",
        {},
        h("b", {}, id),
        h("p", { class: "muted small" }, `${connector.title}: ${keys.join(", ")}`),
      ),
      h("td", {}, users ? h("a", { href }, plural(users, "pipeline")) : "Unused"),
      h("td", { class: "muted wide-only" }, `${utc(epoch(updated))} UTC`),
      admin &&
        h(
          "td",
          {},
          h("div", { class: "row" }, h("button", rotate, "Rotate"), h("button", remove, "Delete")),
        ),
    );
  }

  function draw() {
    const found = credentials.filter(({ id }) => matches(search.value, id));
    search.hidden = !credentials.length;
    if (!credentials.length) {
      const purpose = "A credential holds secrets that pipelines share, to be rotated in one step.";
      return update(list, emptyState("No credentials yet", purpose));
    }
    if (!found.length)
      return update(list, emptyState("No credential matches", "Try fewer letters."));
    const head = h(
      "tr",
      {},
      h("th", {}, "Credential"),
      h("th", {}, "Used by"),
      h("th", { class: "wide-only" }, "Changed"),
      admin && h("th", {}, h("span", { class: "unseen" }, "Actions")),
    );
    const more = `The first ${MOST_ROWS} of ${count(found.length)}. Search for the others.`;
    update(
      list,
      h("table", {}, h("thead", {}, head), h("tbody", {}, found.slice(0, MOST_ROWS).map(row))),
      found.length > MOST_ROWS && h("p", { class: "card-foot muted" }, more),
    );
  }

  draw();
  fill(
    root,
    h(
      "div",
      { class: "page-head" },
      h("h1", {}, "Credentials"),
      h("div", { class: "row credential-tools" }, search, admin && add),
    ),
    failure,
    list,
  );
}
