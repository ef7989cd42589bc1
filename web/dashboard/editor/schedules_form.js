// A pipeline's schedules: verifies, repairs, resyncs and exports that run by themselves.

import { h } from "../dom.js";
import { configForm } from "./config_form.js";

/** @typedef {import("./connectors.js").Json} Json */

const SCHEMA = {
  required: ["run", "cron"],
  properties: {
    run: {
      title: "Run",
      enum: ["verify", "repair", "resync", "export"],
      description: "A repair is a verify that also mends what differs.",
    },
    cron: {
      title: "When",
      description: "@hourly, @daily, @weekly, or five cron fields in UTC, such as 30 2 * * mon.",
    },
    to: {
      title: "Export to",
      description: "A folder’s absolute path, or s3://bucket/prefix. It needs the change feed.",
    },
    streams: { title: "Streams", type: "array", description: "Left empty, it takes all." },
  },
};

/** @param {Json} schedule */
export function describeSchedule({ run, cron, to, streams }) {
  return [run, streams && `of ${streams.join(", ")}`, to && `to ${to}`, `at ${cron}`]
    .filter(Boolean)
    .join(" ");
}

/** @param {Json[] | undefined} stored */
export function schedulesForm(stored) {
  /** @type {Map<HTMLElement, () => Json>} */
  const readers = new Map();
  const rows = h("div", { class: "stack" });
  const add = h("button", { type: "button", onclick }, "Add a schedule");

  function onclick() {
    addRow({ run: "verify", cron: "@weekly" }).querySelector("select")?.focus();
    changed();
  }

  /** The API's errors name a schedule by its place in the list. */
  function changed() {
    [...readers.keys()].forEach((row, index) => {
      for (const field of [row, ...row.querySelectorAll("[data-field]")]) {
        const path = field.getAttribute("data-field") ?? "";
        field.setAttribute("data-field", path.replace(/^[^.]*/, `schedules[${index}]`));
      }
    });
    rows.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** @param {Json} schedule */
  function addRow(schedule) {
    const path = `schedules[${readers.size}]`;
    const keys = configForm({ path, connector: { schema: SCHEMA }, stored: schedule });
    const onchange = () => keys.supply(run?.value === "export" ? [] : ["to"]);
    const run = keys.element.querySelector("select");
    const remove = h("button", { type: "button", class: "link", onclick }, "Remove this schedule");
    const row = h("div", { class: "schedule", "data-field": path, onchange }, keys.element, remove);

    function onclick() {
      readers.delete(row);
      row.remove();
      add.focus();
      changed();
    }

    onchange();
    readers.set(row, keys.read);
    return rows.appendChild(row);
  }

  stored?.forEach(addRow);
  return {
    element: h("div", { class: "stack tight", "data-field": "schedules" }, rows, h("p", {}, add)),
    read() {
      const schedules = [...readers.values()].map((read) => read());
      return schedules.length || stored?.length === 0 ? schedules : undefined;
    },
  };
}
