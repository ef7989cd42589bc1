// Postgres, on a thread of its own so that the page can end it. It answers each message in turn.

import { download } from "./catalog.js";
import { PGlite, protocol } from "./pglite/dist/index.js";

const IN_FAILED_TRANSACTION = "25P02";
const ROLLED_BACK = "The open transaction was rolled back, so its changes are undone.";
const EMPTY_MODULE = new Uint8Array([0, 0x61, 0x73, 0x6d, 1, 0, 0, 0]);

/** @type {PGlite} */
let database;

async function load() {
  // Its name does not end in .gz, since some hosts would then have the browser unpack it.
  const packed = await (await download("sample.data")).blob();
  database = await PGlite.create({
    loadDataDir: new Blob([packed], { type: "application/gzip" }),
    // The sample needs no initdb, which PGlite would otherwise download.
    initdbWasmModule: new WebAssembly.Module(EMPTY_MODULE),
    // As settings of the server, these outlast a RESET.
    startParams: [...PGlite.defaultStartParams, "-c", "timezone=UTC",
      "-c", "search_path=stripe,public"],
  });
}

/**
 * The last statement's result. Values stay Postgres's own text, so no number loses a digit.
 * @param {string} sql
 * @param {number} limit
 */
async function run(sql, limit) {
  /** @type {import("./database.js").Result} */
  let result = { columns: [], rows: [], total: 0, command: "" };
  for (const message of await database.execProtocolStream(protocol.serialize.query(sql))) {
    const { name, fields, text } = /** @type {any} */ (message);
    if (result.command && (name === "rowDescription" || name === "commandComplete"))
      result = { columns: [], rows: [], total: 0, command: "" };
    if (name === "rowDescription") result.columns = fields;
    if (name === "dataRow" && ++result.total <= limit) result.rows.push(fields);
    if (name === "commandComplete") result.command = text;
  }
  return result;
}

/** After an error, Postgres refuses all but the end of an open transaction. True if one was. */
async function endFailedTransaction() {
  const failure = await run("SELECT", 0).then(() => null, (error) => error);
  if (failure?.code !== IN_FAILED_TRANSACTION) return false;
  await run("ROLLBACK", 0);
  return true;
}

addEventListener("message", async ({ data, ports: [port] }) => {
  try {
    const result = await (data === "load" ? load() : run(data.sql, data.limit));
    port.postMessage({ result });
  } catch (error) {
    const { message = String(error), position, hint, detail, severity } =
      /** @type {any} */ (error);
    const fatal = data !== "load" && severity !== "ERROR";
    const rolledBack = data !== "load" && !fatal && (await endFailedTransaction());
    const hints = [hint, rolledBack && ROLLED_BACK].filter(Boolean).join(" ");
    port.postMessage({ error: { message, position, hint: hints, detail, fatal } });
  }
});
