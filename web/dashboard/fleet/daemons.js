// The daemons that share the store, their troubles, and the files that were not applied.

import { h } from "../dom.js";
import { ago, count, plural } from "../format.js";
import { errorNotice, remedy } from "../notices.js";
import { table } from "../parts.js";

/** @typedef {import("../types.js").Survey} Survey */

/** @param {Survey} survey */
export function daemonLine({ version, workers, jobs, daemons = [] }) {
  return h(
    "p",
    { class: "muted small" },
    `syncd ${version}`,
    daemons.length > 1 && ` · ${plural(daemons.length, "live daemon")}`,
    workers && ` · ${workers.busy} of ${plural(workers.limit, "worker")} busy`,
    workers && daemons.length > 1 && " on this one",
    jobs.due > 0 && ` · ${plural(jobs.due, "job")} waiting`,
  );
}

/** @param {Survey} survey */
export function troubles(survey) {
  const { files = [], others = [] } = Object.groupBy(survey.troubles, ({ code }) =>
    code === "file_not_applied" ? "files" : "others",
  );
  return h(
    "div",
    { class: "stack tight", "data-key": "troubles" },
    others.map((trouble) =>
      errorNotice(trouble, { title: ["The daemon had trouble ", ago(trouble.last_seen_at)] }),
    ),
    files.length > 0 &&
      h(
        "div",
        { class: "notice bad unapplied", "data-key": "files" },
        h("strong", {}, "Files in the pipelines folder were not applied"),
        h(
          "ul",
          {},
          files.map(({ message, hint }) => h("li", {}, message, remedy(hint))),
        ),
      ),
  );
}

/** @param {Survey} survey */
export function daemonList({ daemons }) {
  if (!daemons?.length) return null;
  return h(
    "section",
    { class: "card", "data-key": "daemons" },
    h("div", { class: "card-head" }, h("h2", {}, "Live daemons")),
    table(
      "daemons",
      [
        ["Host"],
        ["Version"],
        ["Workers", "number"],
        ["Notifies", "wide-only"],
        ["Started", "number wide-only"],
        ["Seen", "number"],
      ],
      daemons.map((each) =>
        h(
          "tr",
          { "data-key": each.id },
          h(
            "td",
            {},
            each.host,
            h("small", { class: "muted" }, ` pid ${each.pid}`, each.self && " · this one"),
          ),
          h("td", {}, each.version),
          h("td", { class: "number" }, count(each.workers)),
          h("td", { class: "wide-only" }, each.notifies ? "yes" : "no"),
          h("td", { class: "number muted wide-only" }, ago(each.started_at)),
          h("td", { class: "number muted" }, ago(each.seen_at)),
        ),
      ),
    ),
  );
}
