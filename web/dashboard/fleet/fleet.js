// The fleet. The daemon filters and pages, so the view costs the same for any number of pipelines.

import { request } from "../api.js";
import { fill, h, update } from "../dom.js";
import { emptyState, errorNotice, loadingState, toast } from "../notices.js";
import { searchBox } from "../parts.js";
import { poll } from "../poll.js";
import { beginBatch, watchBatch } from "./batches.js";
import { casesOf } from "./cases.js";
import { daemonLine, daemonList, troubles } from "./daemons.js";
import { Filter } from "./filter.js";
import { labelFilters, labelMenu } from "./labels.js";
import { PAGE_SIZE, pipelineList } from "./list.js";
import { mendBoxes, Selection } from "./selection.js";
import { attention, tiles } from "./survey.js";

/**
 * What the parts of the page share.
 * @typedef {object} Fleet
 * @property {import("../types.js").Survey} survey
 * @property {import("./cases.js").Cases} cases
 * @property {Filter} filter
 * @property {Selection} selection
 * @property {boolean} admin
 * @property {(name: import("../remedies.js").Act, ids: string[]) => unknown} act
 */

const EVERY_MS = 3000;
const LABELS_EVERY_MS = 30_000;
const TYPING_MS = 200;

/** @param {import("../views.js").Page} page */
export function showFleet({ root, query, admin, signal }) {
  /** @type {Fleet | undefined} */
  let fleet;
  /** @type {import("./list.js").Listing | undefined} */
  let listing;
  /** @type {import("./labels.js").Labels} */
  let labels = { data: [], has_more: false };
  /** @type {unknown} */
  let refusal;
  let typing = 0;
  let resolving = false;

  const selection = new Selection(draw);
  const batch = watchBatch(draw, signal);
  const filter = new Filter(query, () => {
    const search = root.querySelector("input");
    if (search && search.value.trim() !== filter.search) search.value = filter.search;
    refreshList();
    // Another filter could hide what is ticked, or widen "all".
    if (criteria !== filter.criteria) selection.reset();
    criteria = filter.criteria;
    draw();
  });
  let { criteria } = filter;

  /** @type {Fleet["act"]} */
  const act = (name, ids) => beginBatch(name === "retry" ? "start" : name, ids);

  /** @param {import("./batch.js").Action} action */
  async function actOnSelection(action) {
    if (resolving) return;
    resolving = true;
    draw();
    const ids = await selection.resolve(criteria, signal).catch((error) => {
      if (!signal.aborted) toast(error.message);
    });
    resolving = false;
    draw();
    if (ids && (await beginBatch(action, ids))) selection.reset();
  }

  /** @param {string} search */
  function typed(search) {
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || filter.set({ search }), TYPING_MS);
  }

  function draw() {
    if (!fleet) return refusal ? fill(root, errorNotice(refusal)) : undefined;
    const { survey } = fleet;
    const head = h(
      "div",
      { class: "page-head", "data-key": "head" },
      h("div", {}, h("h1", {}, "Pipelines"), daemonLine(survey)),
      admin && h("a", { class: "button primary", href: "#/new" }, "New pipeline"),
    );
    if (!survey.pipelines.total)
      return update(root, head, troubles(survey), emptyFleet(admin), daemonList(survey));

    const content = refusal
      ? h("div", { class: "card-body" }, errorNotice(refusal))
      : listing
        ? pipelineList(listing, fleet)
        : loadingState();
    update(
      root,
      head,
      troubles(survey),
      tiles(fleet),
      batch(),
      h(
        "div",
        { class: "toolbar row", "data-key": "toolbar" },
        searchBox("Search ids, accounts and labels", filter.search, typed),
        labelMenu(labels, filter),
        labelFilters(filter),
        credentialFilter(filter),
        filter.narrows && filter.link({ class: "clear" }, Filter.NONE, "Clear filters"),
      ),
      !filter.narrows && !filter.after && attention(fleet),
      h(
        "section",
        {
          class: "card",
          "data-key": "list",
          "aria-label": "Pipelines",
          "aria-busy": String(listing?.address !== filter.address && !refusal),
        },
        content,
      ),
      resolving
        ? h("p", { class: "selection card", role: "status" }, "Listing the selected pipelines…")
        : listing && selection.bar(listing.total, actOnSelection),
      daemonList(survey),
    );
    mendBoxes(root);
  }

  /** @param {unknown} error */
  function refused(error) {
    refusal = error;
    draw();
  }

  const refreshList = poll(
    async () => {
      const { address, query: asked } = filter;
      const page = await request("GET", "/pipelines", {
        query: { ...asked, limit: PAGE_SIZE, total: true },
        signal,
      });
      if (address !== filter.address) return;
      listing = { ...page, address };
      refusal = undefined;
      draw();
    },
    { signal, everyMs: EVERY_MS, refused },
  );

  poll(
    async () => {
      const survey = await request("GET", "/status", { signal });
      fleet = { survey, cases: casesOf(survey), filter, selection, admin, act };
      draw();
    },
    { signal, everyMs: EVERY_MS, refused },
  );

  poll(
    async () => {
      labels = await request("GET", "/labels", { signal });
      draw();
    },
    { signal, everyMs: LABELS_EVERY_MS, refused },
  );
}

/** @param {Filter} filter The list of credentials links to each one's pipelines. */
function credentialFilter(filter) {
  const name = `credential ${filter.criteria.credential}`;
  const chip = { class: "chip chosen", "aria-label": `Stop filtering by ${name}` };
  return filter.criteria.credential && filter.link(chip, { credential: "" }, "× ", name);
}

/** @param {boolean} admin */
function emptyFleet(admin) {
  return h(
    "div",
    { class: "card" },
    emptyState(
      "No pipelines yet",
      "A pipeline keeps an exact copy of a Stripe account in Postgres, SQLite or Google Sheets.",
      admin && h("a", { class: "button", href: "#/new" }, "Create the first one"),
    ),
  );
}
