// Matches what a person types against names, for the lists that the page filters by itself.

/** @param {string} text */
const wordsOf = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .split(/[\s_.-]+/)
    .filter(Boolean);

/** @param {string} word */
function singularsOf(word) {
  if (word.length < 4 || !word.endsWith("s")) return [];
  return [word.slice(0, -1), word.replace(/es$/, ""), word.replace(/ies$/, "y")];
}

/**
 * Whether `name` has each word of `search`. Case, accents, plurals and separators do not count, so
 * "Line items" finds "invoice_line_item", and "invoice_items" finds "invoiceitem".
 * @param {string} search
 * @param {string} name
 */
export function matches(search, name) {
  const words = wordsOf(name);
  return wordsOf(search).every(
    (word) =>
      words.join("").includes(word) ||
      singularsOf(word).some((singular) => `${words.join(" ")} `.includes(`${singular} `)) ||
      singularsOf(word).some((singular) => words.join("").endsWith(singular)),
  );
}
