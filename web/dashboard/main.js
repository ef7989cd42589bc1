// The frame around the views: who is signed in, and which view the address asks for.

import { request } from "./api.js";
import { fill, h } from "./dom.js";
import { askToLeave, mayLeave } from "./editor/leaving.js";
import { deadEnd, errorNotice, loadingState, toasts } from "./notices.js";
import { revealField } from "./offers.js";
import { connectionBanner, poll } from "./poll.js";
import { endSession, session, sessionToken } from "./session.js";
import { signInForm } from "./sign_in.js";
import { themeSwitch } from "./theme.js";
import { SECTIONS, VIEWS } from "./views.js";

/** @typedef {{name: string, role: "read" | "admin"}} Caller */

const CALLER_EVERY_MS = 60_000;

const nav = h("nav", { class: "tabs", "aria-label": "Sections" });
const account = h("div", { class: "account" });
const theme = themeSwitch();
let main = h("main");
let visit = new AbortController();
let signedIn = new AbortController();
/** @type {Caller | null} */
let caller = null;

/**
 * Ends the current view. The next gets a new element, which late answers cannot reach.
 * @param {string} title
 */
function turnPage(title) {
  visit.abort();
  visit = new AbortController();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  document.title = `${title} · syncd`;
  const next = h("main", { tabindex: -1, "aria-label": title }, loadingState());
  main.replaceWith(next);
  main = next;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  return { root: main, signal: visit.signal };
}

/** @param {string} [section] */
function showFrame(section) {
  fill(
    nav,
    SECTIONS.filter(({ admin }) => caller && (!admin || caller.role === "admin")).map(
      ({ href, name }) => h("a", { href, "aria-current": href === section && "page" }, name),
    ),
  );
  fill(
    account,
    caller &&
      h(
        "span",
        { class: "caller muted wide-only" },
        `${caller.name} · ${caller.role === "admin" ? "admin" : "read only"}`,
      ),
    theme,
    sessionToken() &&
      h("button", { class: "quiet", onclick: () => askToLeave(endSession) }, "Sign out"),
  );
}

async function showView() {
  if (!caller) return;
  const [, path = "", query] = /^#?([^?]*)(.*)$/s.exec(location.hash || "#/") ?? [];
  const view = VIEWS.find((candidate) => candidate.path.test(path));
  const id = view?.path.exec(path)?.[1] ?? "";
  const admin = caller.role === "admin";
  const { root, signal } = turnPage(view?.title(id) ?? "Not found");
  showFrame(view?.section);
  if (!view)
    return fill(root, deadEnd("No such page", "The dashboard has nothing at this address."));
  if (view.admin && !admin)
    return fill(root, deadEnd("This needs an admin token", "Yours may only read."));
  try {
    await view.show({ root, id, query: new URLSearchParams(query), admin, signal });
    revealField(root, new URLSearchParams(query).get("field"));
  } catch (error) {
    if (!signal.aborted) fill(root, errorNotice(error, { title: "This page could not be loaded" }));
  }
}

/** @param {string} [reason] */
function showSignIn(reason) {
  signedIn.abort();
  caller = null;
  showFrame();
  fill(turnPage("Sign in").root, signInForm(reason, followCaller));
  main.querySelector("input")?.focus();
}

// The token file can change under a running daemon, and a token's role with it.
function followCaller() {
  signedIn.abort();
  signedIn = new AbortController();
  const { signal } = signedIn;
  turnPage("Loading");
  showFrame();
  poll(
    async () => {
      const role = caller?.role;
      caller = await request("GET", "/caller", { signal });
      if (caller?.role !== role) void showView();
    },
    { signal, everyMs: CALLER_EVERY_MS, refused: (error) => endSession(error.message) },
  );
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey) return;
  if (document.activeElement?.matches("input, textarea, select, dialog *")) return;
  const search = main.querySelector("input[type=search]");
  if (!(search instanceof HTMLInputElement)) return;
  event.preventDefault();
  search.focus();
  search.select();
}

document.body.append(
  h(
    "header",
    { class: "top" },
    h(
      "div",
      { class: "top-row" },
      h(
        "a",
        { class: "brand", href: "#/" },
        h("img", { src: "dashboard/icon.svg", alt: "", width: 22, height: 22 }),
        "syncd",
      ),
      nav,
      account,
    ),
  ),
  connectionBanner,
  main,
  toasts,
);

addEventListener("hashchange", (event) => mayLeave(event) && showView());
addEventListener("keydown", focusSearch);
session.addEventListener("end", (event) => showSignIn(/** @type {CustomEvent} */ (event).detail));
if (sessionToken()) followCaller();
else showSignIn();
