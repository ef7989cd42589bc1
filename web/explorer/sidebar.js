// The worked queries, and the list of tables with its search.

import { tableLink } from "./catalog.js";
import { fill, h } from "./dashboard/dom.js";
import { count } from "./dashboard/format.js";
import { matches } from "./dashboard/search.js";

/** @typedef {import("./catalog.js").Table} Table */

/**
 * @param {string} href
 * @param {import("./dashboard/dom.js").Child[]} children
 */
const link = (href, ...children) => h("a", { href }, ...children);

/** A long name wraps between its words. @param {string} name */
const breakable = (name) => name.split(/(?<=[_.])/).flatMap((word) => [word, h("wbr")]);

/** @param {Table} table */
const entry = ({ name, rows }) =>
  link(tableLink(name), h("span", {}, breakable(name)), rows > 0 && h("small", {}, count(rows)));

/**
 * @param {string} title
 * @param {Node[]} links
 */
const section = (title, links) => links.length > 0 && h("section", {}, h("h2", {}, title), links);

/**
 * Every word has to be in the table's name, in "table.column", or in the table's description.
 * @param {Table[]} tables
 * @param {string} typed
 */
function found(tables, typed) {
  const fits = (/** @type {string} */ text) => matches(typed, text.replaceAll(",", ""));
  // A name that fits, and is no longer than what was typed, is the one that is meant.
  const rank = (/** @type {Table} */ { name, rows }) =>
    name.length <= typed.length && fits(name) ? 2 : Math.sign(rows);
  const sampleFirst = [...tables].sort((a, b) => rank(b) - rank(a));
  const named = sampleFirst.filter(({ name }) => fits(name));
  const described = sampleFirst.filter((table) =>
    !named.includes(table) && fits(`${table.name} ${table.description}`));
  const columns = sampleFirst.flatMap((table) => table.columns
    .filter(({ name }) => fits(named.includes(table) ? name : `${table.name}.${name}`))
    .map(({ name, type }) => link(`${tableLink(table.name)}/${name}`,
      h("span", {}, h("span", { class: "muted" }, breakable(`${table.name}.`)), breakable(name)),
      h("small", {}, type))));
  if (!named.length && !columns.length && !described.length)
    return [h("p", { class: "muted" }, `No table or column matches “${typed}”.`)];
  return [section("Tables", named.map(entry)), section("Columns", columns),
    section("Tables by description", described.map(entry))];
}

/** @param {import("./catalog.js").Catalog} catalog */
export function sidebar({ tables, queries, reports }) {
  const list = h("div", { class: "list" });
  const search = h("input", { type: "search", placeholder: "Search tables and columns",
    "aria-label": "Search tables and columns", oninput: draw,
    onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
      if (key === "Enter" && search.value.trim()) list.querySelector("a")?.click();
    } });

  function mark() {
    for (const each of list.querySelectorAll("a"))
      each.ariaCurrent = each.hash === (location.hash || "#/") ? "page" : null;
  }

  function draw() {
    const typed = search.value.trim();
    fill(list, typed ? found(tables, typed) : [
      h("section", {}, link("#/", "Overview"), link("#/sql", "SQL editor")),
      section("Worked queries", queries.map(({ name, title }) => link(`#/sql/${name}`, title))),
      section("Finance views", reports.map(({ name }) => link(`#/rows/${name}`, name))),
      section("Tables with sample rows", tables.filter(({ rows }) => rows).map(entry)),
      section("Other tables", tables.filter(({ rows }) => !rows).map(entry)),
    ]);
    mark();
  }

  addEventListener("hashchange", mark);
  draw();
  return h("nav", { "aria-label": "Queries and tables" }, search, list);
}
