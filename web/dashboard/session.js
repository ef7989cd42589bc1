// The token of whoever is signed in. It lives as long as the tab, and goes only into a header.

const KEY = "syncd.token";

/** Fires `end` when the token is given up; its `detail` says why, unless the user asked. */
export const session = new EventTarget();

export function sessionToken() {
  return sessionStorage.getItem(KEY);
}

/** @param {string} token */
export function beginSession(token) {
  sessionStorage.setItem(KEY, token);
}

/** @param {string} [reason] */
export function endSession(reason) {
  sessionStorage.removeItem(KEY);
  session.dispatchEvent(new CustomEvent("end", { detail: reason }));
}

/** @type {() => Promise<boolean> | false} */
let renew = () => false;

/** @param {typeof renew} how Resolves to whether there is a new token; false if it does not ask. */
export function renewSessionBy(how) {
  renew = how;
}

/**
 * For a token that the daemon has refused. Resolves to whether the session has another by now.
 * @param {string | null} token
 */
export async function replaceToken(token) {
  if (token !== sessionToken()) return sessionToken() !== null;
  if (await renew()) return true;
  if (token === sessionToken()) endSession("The daemon no longer accepts your token.");
  return false;
}
