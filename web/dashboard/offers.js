// The buttons that carry out a remedy, or lead to the setting that it names.

import { queryString } from "./api.js";
import { h } from "./dom.js";
import { localLink } from "./parts.js";
import { offersFor } from "./remedies.js";

/** @typedef {import("./remedies.js").Act} Act */
/** @typedef {import("./remedies.js").Offer} Offer */
/**
 * The pipelines that have a problem.
 * @typedef {object} Subject
 * @property {string[]} ids
 * @property {string} [desired] Their `desired_status`, if it is not "active".
 * @property {import("./types.js").Pipeline} [pipeline] If there is one, and it is at hand.
 * @property {boolean} admin
 * @property {(tab: string) => void} [showTab] If its page is the one that is open.
 * @property {(act: Act) => unknown} act
 */

/** @type {Partial<Record<Offer, string>>} */
const ACTS = { retry: "Retry now", start: "Start", verify: "Verify", repair: "Repair" };

/** @type {Partial<Record<Offer, string>>} */
const TABS = { streams: "See its streams", schedules: "See its schedules", logs: "See its log" };

/** @type {Partial<Record<Offer, [text: string, field: string]>>} */
const SETTINGS = {
  key: ["Change the key", "source.stripe.api_key"],
  source: ["Edit the source", "source"],
  rate: ["Change the rate limit", "source.stripe.rate_limit"],
  allowance: ["Change the read allowance", "source.stripe.read_allowance"],
  webhook: ["Change the signing secret", "source.stripe.webhook_secret"],
  selection: ["Choose streams", "streams"],
  destination: ["Edit the destination", "destination"],
  settings: ["Edit settings", ""],
};

/**
 * @param {string} href
 * @param {string} text
 */
const link = (href, text) => h("a", { class: "button", href }, text);

/**
 * The credential that holds the secrets which the offer would change.
 * @param {Offer} offer
 * @param {Subject} subject
 */
function credentialLink(offer, { pipeline }) {
  const side =
    offer === "key" ? pipeline?.source : offer === "destination" && pipeline?.destination;
  const search = side && side[side.type]?.credential_id;
  return search && link(`#/credentials${queryString({ search })}`, `Credential ${search}`);
}

/**
 * @param {Offer} offer
 * @param {Subject} subject
 */
function offerView(offer, subject) {
  const { ids, desired = "active", admin, act, showTab } = subject;
  const [page, setting] = [`#/pipelines/${ids[0]}`, SETTINGS[offer]];
  if (ACTS[offer]) {
    const applies = desired === "active" || offer === (desired === "paused" ? "start" : "retry");
    const text = ids.length > 1 ? `${ACTS[offer]} (${ids.length})` : ACTS[offer];
    const onclick = () => act(/** @type {Act} */ (offer));
    return admin && applies && h("button", { onclick }, text);
  }
  if (ids.length > 1) return null;
  if (!setting) {
    const tab = { class: "button", href: `${page}${queryString({ tab: offer })}` };
    return showTab ? localLink(tab, () => showTab(offer), TABS[offer]) : h("a", tab, TABS[offer]);
  }
  if (!admin) return null;
  const credential = credentialLink(offer, subject);
  const edit =
    desired !== "deleted" && link(`${page}/edit${queryString({ field: setting[1] })}`, setting[0]);
  return offer === "key" && credential ? credential : [credential, edit];
}

/**
 * @param {import("./api.js").Problem} problem
 * @param {Subject} subject
 * @param {Offer[]} more Offered whatever the code is.
 */
export function offerButtons(problem, subject, ...more) {
  const buttons = [...new Set([...offersFor(problem), ...more])]
    .flatMap((offer) => offerView(offer, subject))
    .filter(Boolean);
  return buttons.length > 0 && h("div", { class: "row offers" }, buttons);
}

/**
 * Shows the field of a form that a remedy has led to, or else the nearest part that holds it.
 * @param {HTMLElement} root
 * @param {string | null} path
 */
export function revealField(root, path) {
  if (!path) return;
  const field = root.querySelector(`[data-field="${CSS.escape(path)}"]:not([hidden])`);
  if (!field) return revealField(root, path.split(".").slice(0, -1).join("."));
  for (const details of root.querySelectorAll("details"))
    if (details.contains(field)) details.open = true;
  field.scrollIntoView({ block: "center" });
  [...field.querySelectorAll("input, select, textarea, button")]
    .flatMap((each) => (each instanceof HTMLElement && each.checkVisibility() ? each : []))[0]
    ?.focus({ preventScroll: true });
}
