// The tables, their relations and the worked queries, as build.py wrote them.

/**
 * @typedef {{name: string, description: string, rows: number, byDefault: boolean,
 *   references: Record<string, string[]>, columns: {name: string, type: string}[]}} Table
 * @typedef {{name: string, title: string, notes: string[], sql: string}} Query
 * @typedef {{apiVersion: string, sampleEnds: number, tables: Table[], queries: Query[],
 *   views: string[], reports: {name: string, meaning: string}[]}} Catalog
 * @typedef {{from: string, to: string, fields: string[]}} Relation
 */

/** @param {string} path */
export async function download(path) {
  const response = await fetch(new URL(path, import.meta.url));
  if (!response.ok) throw new Error(`${path} could not be loaded (${response.status})`);
  return response;
}

/**
 * One for each pair of tables in which the first refers to the second.
 * @param {Table[]} tables
 * @returns {Relation[]}
 */
export function relations(tables) {
  return tables.flatMap(({ name, references }) =>
    [...new Set(Object.values(references).flat())].map((to) => ({
      from: name,
      to,
      fields: Object.keys(references).filter((field) => references[field].includes(to)),
    })),
  );
}

/** @param {string} name */
export const tableLink = (name) => `#/tables/${name}`;
