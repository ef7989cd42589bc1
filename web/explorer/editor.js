// The SQL editor, which owns the database. There is one, so edits outlive a change of view.

import { fill, h } from "./dashboard/dom.js";
import { Database, ROW_LIMIT } from "./database.js";
import { draftOf, keepDraft } from "./drafts.js";
import { failureNotice, resultTable, summarize, textBefore } from "./results.js";

/** @typedef {import("./database.js").Failure} Failure */

const READY = "Ready";
const KEPT = "Your edits are kept, and have not been run";
const ENDED = "That ended Postgres, as COPY FROM STDIN or a lack of memory does in a browser. "
  + "It starts again with the sample data.";

export class Editor {
  #text = h("textarea", {
    "aria-label": "SQL", spellcheck: "false", autocapitalize: "off", wrap: "off",
    oninput: () => this.#followText(),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.run();
    },
  });
  #run = h("button", { class: "primary", onclick: () => this.run() }, "Run");
  #reset = h("button", { onclick: () => this.reset() }, "Reset data");
  #restore = h("button", { hidden: true, onclick: () => this.restore() }, "Restore query");
  #undo = h("button", { hidden: true, onclick: () => this.undoRestore() }, "Back to my SQL");
  #status = h("span", { class: "muted", role: "status" });
  #output = h("div");
  #database;
  /** @type {Database | null} the one that has a query under way */
  #busy = null;
  /** Another query was opened meanwhile, so the one under way is not the one to show. */
  #superseded = false;
  /** The query as it was opened. */
  #original = "";
  /** @type {string[]} what "Restore query" has replaced, the latest last */
  #setAside = [];

  element = h("div", { class: "editor" }, this.#text,
    h("div", { class: "toolbar" }, this.#run, this.#reset, this.#restore, this.#undo, this.#status,
      h("small", { class: "muted aside" }, `Ctrl+Enter runs. Up to ${ROW_LIMIT} rows are shown.`)),
    this.#output);

  constructor() {
    this.#database = this.#start(READY);
  }

  get sql() {
    return this.#text.value;
  }

  get #isEdited() {
    return this.sql !== this.#original;
  }

  /** @param {string} sql */
  open(sql) {
    if (sql === this.#original) return;
    const draft = draftOf(sql);
    this.#original = sql;
    this.#setAside = draft.setAside;
    this.#put(draft.sql);
  }

  restore() {
    this.#setAside.push(this.sql);
    this.#put(this.#original);
    this.#text.focus();
  }

  /** What was typed since the restore is set aside in turn, so no text is ever lost. */
  undoRestore() {
    const sql = this.#setAside.pop() ?? this.sql;
    if (this.#isEdited) this.#setAside.unshift(this.sql);
    this.#put(sql);
    this.#text.focus();
  }

  async run() {
    if (this.#busy) return;
    const database = this.#database, sql = this.sql;
    const isWanted = () => this.#busy === database && !this.#superseded;
    this.#setBusy(database);
    try {
      await database.ready;
      this.#status.textContent = "Running…";
      const began = performance.now();
      const result = await database.run(sql);
      const took = Math.round(performance.now() - began);
      if (isWanted()) this.#show(`${summarize(result)} · ${took} ms`, resultTable(result));
    } catch (error) {
      const failure = /** @type {Failure} */ (error);
      if (failure.fatal && this.#busy === database) {
        this.reset();
        this.#fail({ ...failure, hint: ENDED }, sql);
      } else if (isWanted()) this.#fail(failure, sql);
    }
    if (this.#busy !== database) return;
    const again = this.#superseded;
    this.#setBusy(null);
    if (again) this.#runUnedited();
  }

  reset() {
    const done = `${this.#busy ? "Stopped. " : ""}The sample data is as it was at first`;
    this.#setBusy(null);
    this.#database.close();
    this.#database = this.#start(done);
  }

  /** @param {string} sql */
  #put(sql) {
    this.#text.value = sql;
    this.#text.setSelectionRange(0, 0);
    this.#superseded = this.#busy !== null;
    this.#followText();
    fill(this.#output);
    this.#runUnedited();
  }

  /** An edited query may be half written, or change the data, so it waits to be asked. */
  #runUnedited() {
    if (!this.#isEdited) this.run();
    else if (!this.#busy) this.#status.textContent = KEPT;
  }

  #followText() {
    this.#text.rows = Math.min(Math.max(this.sql.split("\n").length, 6), 13);
    this.#restore.hidden = !this.#isEdited;
    this.#undo.hidden = !this.#setAside.length;
    keepDraft(this.#original, { sql: this.sql, setAside: this.#setAside });
  }

  /** @param {string} done */
  #start(done) {
    const database = new Database();
    this.#show("Starting Postgres and loading the sample…", null);
    database.ready.then(
      () => (this.#status.textContent = done === READY && this.#isEdited ? KEPT : done),
      (error) => database === this.#database && this.#fail(error, ""));
    return database;
  }

  /** @param {Database | null} database */
  #setBusy(database) {
    this.#busy = database;
    this.#superseded = false;
    this.#run.setAttribute("aria-disabled", String(database !== null));
    this.#reset.textContent = database ? "Stop and reset" : "Reset data";
  }

  /**
   * @param {string} status
   * @param {Node | null} output
   */
  #show(status, output) {
    this.#status.textContent = status;
    fill(this.#output, output);
  }

  /**
   * @param {Failure} failure
   * @param {string} sql
   */
  #fail(failure, sql) {
    this.#show("Failed", failureNotice(failure, sql));
    this.#output.scrollIntoView({ block: "nearest" });
    if (!failure.position || sql !== this.sql) return;
    const offset = textBefore(sql, failure.position).length;
    this.#text.setSelectionRange(offset, offset);
    this.#text.focus({ preventScroll: true });
  }
}
