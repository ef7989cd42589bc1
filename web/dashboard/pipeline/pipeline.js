// One pipeline's page: what it asks the daemon, and how its parts are laid out.

import { queryString, request } from "../api.js";
import { fill, h, update } from "../dom.js";
import { deadEnd, errorNotice } from "../notices.js";
import { connectorName, fleetAddress, labelsOf, localLink, statusBadge } from "../parts.js";
import { poll } from "../poll.js";
import { actionButtons } from "./actions.js";
import { leftovers } from "./deletion.js";
import { historyTab, logsTab } from "./journal.js";
import { jobsTab } from "./jobs.js";
import { notices } from "./problems.js";
import { schedulesTab } from "./schedules.js";
import { filledSettings, settingsTab } from "./settings.js";
import { streamsTab } from "./streams.js";
import { figures } from "./summary.js";
import { trends } from "./trends.js";

/**
 * What the parts of the page share.
 * @typedef {object} Context
 * @property {string} path The pipeline's, in the API.
 * @property {boolean} admin
 * @property {AbortSignal} signal
 * @property {() => void} draw Shows the page again from what it holds.
 * @property {() => void} refresh Asks the daemon now.
 * @property {(tab: string) => void} showTab And scrolls to it.
 * @property {Record<"source" | "destination", import("./settings.js").Filled>} filled
 * @property {boolean} deleting While it is set, nothing is asked that could then be a 404.
 */

/** @typedef {import("../types.js").Pipeline} Pipeline */
/** @typedef {import("../types.js").PipelineStatus} PipelineStatus */

/**
 * @typedef {object} Tab
 * @property {() => Promise<void>} [load] Called with each poll while the tab is shown.
 * @property {(status: PipelineStatus, pipeline: Pipeline) => import("../dom.js").Child} view
 */

const EVERY_MS = 1000;

/** @type {[string, (context: Context) => Tab][]} */
const TABS = [
  ["streams", streamsTab],
  ["verify", jobsTab],
  ["schedules", schedulesTab],
  ["history", historyTab],
  ["logs", logsTab],
  ["settings", settingsTab],
];

/**
 * @param {Context} context
 * @param {PipelineStatus} status
 * @param {Pipeline} pipeline
 */
function head(context, status, pipeline) {
  const { source, destination } = pipeline;
  const owing = status.owed.length;
  return h(
    "header",
    { class: "stack tight" },
    h("p", { class: "crumbs" }, h("a", { href: "#/" }, "Pipelines"), " /"),
    h(
      "div",
      { class: "page-head" },
      h(
        "div",
        { class: "row title" },
        h("h1", {}, status.id),
        h("span", { role: "status" }, statusBadge(status, { ...status, owing })),
      ),
      context.admin && actionButtons(context, status, pipeline),
    ),
    h(
      "div",
      { class: "row" },
      h(
        "span",
        { class: "muted" },
        connectorName(source),
        " ",
        source[source.type]?.account_id,
        " → ",
        connectorName(destination),
      ),
      labelsOf(pipeline).map((label) =>
        h("a", { class: "chip", title: label, href: fleetAddress({ label }) }, label),
      ),
    ),
  );
}

/** @param {import("../views.js").Page} page */
export function showPipeline({ root, id, query, admin, signal }) {
  /** @type {PipelineStatus | undefined} */
  let status;
  /** @type {Pipeline | undefined} */
  let pipeline;
  let shownTab = TABS.find(([name]) => name === query.get("tab"))?.[0] ?? "streams";
  let gone = false;

  const path = `/pipelines/${id}`;
  /** @type {Context} */
  const context = {
    path,
    admin,
    signal,
    draw,
    showTab,
    refresh: () => refresh(),
    filled: { source: null, destination: null },
    deleting: false,
  };
  const tabs = new Map(TABS.map(([name, make]) => [name, make(context)]));
  const plots = trends(context);

  /** @param {string} tab */
  const tabAddress = (tab) => `#${path}${queryString({ tab })}`;

  /** @param {string} tab */
  function chooseTab(tab) {
    shownTab = tab;
    history.replaceState(null, "", tabAddress(tab));
    draw();
    refresh();
  }

  /** @param {string} tab */
  function showTab(tab) {
    chooseTab(tab);
    root.querySelector(".details")?.scrollIntoView();
  }

  /** @param {string} tab */
  function tabLink(tab) {
    return localLink(
      { href: tabAddress(tab), "aria-current": tab === shownTab && "page" },
      () => chooseTab(tab),
      tab[0].toUpperCase() + tab.slice(1),
    );
  }

  function draw() {
    if (!status || !pipeline || gone) return;
    update(
      root,
      head(context, status, pipeline),
      notices(context, status, pipeline),
      figures(status, context.filled.source),
      plots.view(),
      h(
        "section",
        { class: "card details", "data-key": "details" },
        h("nav", { class: "tabs", "aria-label": "Details" }, [...tabs.keys()].map(tabLink)),
        h("div", { "data-key": shownTab }, tabs.get(shownTab)?.view(status, pipeline)),
      ),
    );
  }

  async function showGone() {
    gone = true;
    fill(
      root,
      await leftovers(context),
      status
        ? deadEnd("Deleted", `The pipeline “${id}” is gone.`)
        : deadEnd("No such pipeline", `The daemon has no pipeline “${id}”.`),
    );
  }

  /** The end of a teardown is expected, so it is found without an error in the console. */
  async function tornDown() {
    /** @type {import("../types.js").List<Pipeline>} */
    const { data, has_more: more } = await request("GET", "/pipelines", {
      query: { status: "teardown", search: id },
      signal,
    });
    return !more && !data.some((each) => each.id === id);
  }

  async function load() {
    if (gone || context.deleting) return;
    if (status?.status === "teardown" && (await tornDown())) return showGone();
    /** @type {[PipelineStatus, ...unknown[]]} */
    const [fresh] = await Promise.all([
      request("GET", `${path}/status`, { signal }),
      tabs.get(shownTab)?.load?.(),
      plots.load(),
    ]);
    // Setup pins settings without a new generation.
    if (fresh.generation !== pipeline?.generation || fresh.status !== pipeline.status) {
      if (context.deleting) return;
      /** @type {Pipeline} */
      const settings = await request("GET", path, { signal });
      context.filled.source = await filledSettings(settings.source, signal);
      context.filled.destination = await filledSettings(settings.destination, signal);
      pipeline = settings;
    }
    status = fresh;
    plots.note(fresh);
    draw();
  }

  const refresh = poll(load, {
    signal,
    everyMs: EVERY_MS,
    refused: (error) => (error.status === 404 ? showGone() : fill(root, errorNotice(error))),
  });
}
