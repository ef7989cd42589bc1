// What to do about each problem, by its code. The daemon's own hints are written for a terminal.

/** @typedef {import("./api.js").Problem} Problem */
/** @typedef {"retry" | "start" | "verify" | "repair"} Act */
/**
 * @typedef {"key" | "source" | "rate" | "allowance" | "webhook" | "selection" | "destination"
 *   | "settings" | "streams" | "schedules" | "logs"} Place
 */
/** @typedef {Act | Place} Offer */

/**
 * Codes, what to offer for them, and the advice that replaces the daemon's hint, if any does.
 * @type {[string, Offer[], string?][]}
 */
const TABLE = [
  [
    "stripe_rate_limited",
    ["rate"],
    "It slows down and tries again by itself. If this lasts, lower its rate limit.",
  ],
  [
    "source_failing",
    ["retry", "logs"],
    "Its source kept failing, so it made way for other pipelines. It tries again by itself.",
  ],
  ["stripe_unavailable stripe_bad_answer stripe_bad_cursor", ["retry"]],
  ["stripe_unreachable stripe_no_account mode_mismatch older_api_version", ["source", "retry"]],
  ["stripe_unauthorized nothing_readable account_unknown wrong_account", ["key", "retry"]],
  ["stripe_denied source_refused events_refused stream_failed", ["selection", "key", "retry"]],
  ["stripe_refused stream_retired", ["selection", "retry"]],
  ["read_allowance", ["allowance"]],
  ["bad_signature", ["webhook"], "Check that the signing secret is that of Stripe’s endpoint."],
  [
    "login_refused tls_refused unreachable permission_denied read_only bad_path not_a_database " +
      "google_denied server_too_old wrong_encoding",
    ["destination", "retry"],
  ],
  [
    "another_writer",
    ["start"],
    "Stop the other writer, or give it another id. Then start this pipeline.",
  ],
  [
    "store_restored",
    ["settings", "start"],
    "Repeat any edits made since the backup, above all of excluded fields. Then start it.",
  ],
  ["destination_restored", ["verify"], "It catches up by itself. A verify checks the result."],
  ["schedule_failed", ["schedules"], "Once the cause is gone, run the schedule again."],
  ["drift", ["repair"], "A repair writes those rows again from Stripe."],
  ["paused", ["start"], "Start the pipeline first."],
  ["job_under_way", [], "Wait for that job, or cancel it on the pipeline’s page."],
  ["not_cancelable job_finished", [], "That job has ended meanwhile."],
  ["in_use", [], "First give its pipelines another credential, or delete them."],
  ["already_exists", [], "Choose another id."],
  ["being_deleted", [], "Wait until it is gone, or force its deletion on its page."],
  ["not_found", [], "Someone may have deleted it meanwhile."],

  // Why a pipeline is stale.
  ["failing", ["logs"], "Its log has each failed attempt."],
  [
    "queued",
    [],
    "It runs when a worker is free. If this lasts, pause pipelines that can wait, or give the " +
      "daemon more workers or connections.",
  ],
  ["daemon_not_ready", [], "The daemon’s trouble is at the top of the list of pipelines."],
  ["work_owed", ["streams", "retry"], "Once the cause of the refusal is gone, try again."],
  ["stream_behind", ["streams", "retry"], "Its list of streams shows which one, and why."],
  ["catching_up held_up", ["streams"], "It goes on by itself."],
];

const REMEDIES = new Map(
  TABLE.flatMap(([codes, offers, advice]) =>
    codes.split(" ").map((code) => [code, { offers, advice }]),
  ),
);

/**
 * A command that only shows more is left out, since the pages show the same.
 * @param {string | undefined} hint
 */
const withoutCommands = (hint) =>
  hint
    ?.replace(/^to (see|follow) .*, run: syncctl .*/, "")
    .replace("with --drop-data", "with “Delete the data too”");

/** @param {Problem} problem */
export const adviceFor = ({ code = "", hint }) =>
  REMEDIES.get(code)?.advice ?? withoutCommands(hint);

/**
 * @param {Problem} problem
 * @returns {Offer[]}
 */
export const offersFor = ({ code = "" }) => REMEDIES.get(code)?.offers ?? ["retry", "settings"];
