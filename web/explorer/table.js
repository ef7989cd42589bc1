// The view of one table: its relations and its columns.

import { tableLink } from "./catalog.js";
import { fill, h } from "./dashboard/dom.js";
import { plural } from "./dashboard/format.js";
import { neighbours } from "./diagram.js";

/** @typedef {import("./catalog.js").Table} Table */

/** @type {Record<string, string>} */
const OWN_COLUMNS = {
  id: "The primary key, with _account_id",
  _account_id: "The Stripe account. Join on it as well as on the id",
  _raw_data: "The whole object",
  _updated_at: "The row reflects every change up to this time",
  _synced_at: "When the row was last written",
  _parent_id: "The id of the object that it belongs to",
};

/** @param {{name: string, type: string}} column */
const meaning = ({ name, type }) => name === "created" && type === "bigint"
  ? "Seconds since 1970, which to_timestamp() reads" : OWN_COLUMNS[name];

/**
 * @param {Table} table
 * @param {{name: string, type: string}} column
 */
function targets({ references }, { name, type }) {
  return Object.entries(references).filter(([path]) => path.split(".")[0] === name)
    .map(([path, tables]) => h("div", {},
      type === "jsonb" && h("code", {}, `${path.slice(name.length) || ".id"} `), "→ ",
      tables.map((each, index) =>
        h("span", {}, index > 0 && ", ", h("a", { href: tableLink(each) }, each)))));
}

/**
 * @param {Table} table
 * @param {Table[]} tables
 * @param {string | undefined} wanted a column to bring out
 */
export function tableView(table, tables, wanted) {
  const diagram = h("div");
  const everything = h("input", { type: "checkbox", checked: !table.rows, onchange: draw });

  function draw() {
    const shown = tables.filter((each) => everything.checked || each.rows || each === table);
    const names = new Set(shown.map(({ name }) => name));
    fill(diagram, neighbours(table, shown.map((each) => ({ ...each,
      references: Object.fromEntries(Object.entries(each.references)
        .map(([path, to]) => [path, to.filter((name) => names.has(name))])) }))));
  }

  draw();
  const rows = table.columns.map((column) => h("tr", { class: column.name === wanted && "wanted" },
    h("td", { class: "mono" }, column.name), h("td", { class: "mono muted" }, column.type),
    h("td", { class: "muted prose" }, meaning(column), targets(table, column))));
  return [
    h("div", { class: "toolbar" }, h("h1", {}, table.name),
      h("a", { class: "button aside", href: `#/rows/${table.name}` }, "Query its rows"),
      h("a", { class: "button", href: `#/rows/v_${table.name}` }, "Query its view")),
    h("p", {}, table.description),
    h("p", { class: "muted" }, [plural(table.columns.length, "column"),
      plural(table.rows, "sample row"),
      table.byDefault ? "synced by default" : "synced when a pipeline names it"].join(" · ")),
    h("div", { class: "toolbar" }, h("h2", {}, "Relations"),
      h("label", { class: "muted aside" }, everything, " Include tables with no sample rows")),
    diagram,
    h("h2", {}, "Columns"),
    h("div", { class: "card columns" }, h("table", {},
      h("thead", {}, h("tr", {},
        ["Name", "Type", "Meaning, or what it refers to"].map((text) => h("th", {}, text)))),
      h("tbody", {}, rows))),
  ];
}
