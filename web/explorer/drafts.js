// What the user has made of each query. It is kept in the tab's storage, so it outlives a reload.

/**
 * @typedef {object} Draft
 * @property {string} sql What the editor holds.
 * @property {string[]} setAside What "Restore query" has replaced, the latest last.
 */

const PREFIX = "syncd.draft:";

/** @type {Map<string, Draft>} For a browser that refuses storage, or has too little. */
const inMemory = new Map();
/** @type {Set<string>} The queries whose drafts a reload would lose. */
const unstored = new Set();

/**
 * @param {string} original The query as it was opened.
 * @returns {Draft}
 */
export function draftOf(original) {
  const untouched = { sql: original, setAside: [] };
  try {
    const stored = () => JSON.parse(sessionStorage.getItem(PREFIX + original) ?? "null");
    return inMemory.get(original) ?? stored() ?? untouched;
  } catch {
    return untouched;
  }
}

/**
 * @param {string} original
 * @param {Draft} draft
 */
export function keepDraft(original, draft) {
  inMemory.set(original, draft);
  try {
    sessionStorage.setItem(PREFIX + original, JSON.stringify(draft));
    unstored.delete(original);
  } catch {
    unstored.add(original);
  }
}

addEventListener("beforeunload", (event) => {
  const isEdited = (/** @type {string} */ original) => draftOf(original).sql !== original;
  if ([...unstored].some(isEdited)) event.preventDefault();
});
