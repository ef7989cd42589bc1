// Calls to the daemon's REST API. Each failure is an ApiError, unless the caller aborted.

import { noteDate } from "./clock.js";
import { replaceToken, sessionToken } from "./session.js";

/** @typedef {{code?: string, message: string, hint?: string, field?: string}} Problem */
/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */
/**
 * @typedef {object} Options
 * @property {Query} [query] Empty values are left out, and a list repeats its name.
 * @property {unknown} [body] Sent as JSON.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string} [token] In place of the session's.
 */

const GET_TIMEOUT_MS = 15_000;

export class ApiError extends Error {
  /**
   * @param {number} status Of HTTP, or 0 if no answer came.
   * @param {Problem & {mistakes?: Problem[]}} problem
   */
  constructor(status, { code, message, hint, field, mistakes }) {
    super(message);
    this.status = status;
    this.code = code;
    this.hint = hint;
    this.field = field;
    /** All that is wrong with a document, of which this is the first. */
    this.mistakes = mistakes;
  }
}

/** @param {Query} query */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? ""]
      .flat()
      .filter((value) => value !== "")
      .map((value) => `${name}=${encodeURIComponent(value)}`),
  );
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/**
 * @template T
 * @param {Promise<T>} transfer
 * @param {AbortSignal} [signal]
 */
async function reach(transfer, signal) {
  try {
    return await transfer;
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, {
      code: "unreachable",
      message: "The daemon does not answer.",
      hint: "Check your network, and that syncd is running.",
    });
  }
}

/**
 * Resolves to a good response, with its body unread.
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<Response>}
 */
export async function send(method, path, options = {}) {
  const { query = {}, body, headers, signal, token } = options;
  const bearer = token ?? sessionToken();
  const limits = [signal ?? [], method === "GET" ? AbortSignal.timeout(GET_TIMEOUT_MS) : []].flat();
  // The address is relative, so that a proxy may serve the daemon under a prefix.
  const response = await reach(
    fetch(`.${path}${queryString(query)}`, {
      method,
      headers: {
        Authorization: `Bearer ${bearer}`,
        ...(body === undefined ? {} : { "Content-Type": "application/json" }),
        ...headers,
      },
      body: JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any(limits),
    }),
    signal,
  );
  noteDate(response.headers.get("Date"));
  if (response.ok) return response;

  // The daemon has done nothing for a token that it refuses, so the request is safe to repeat.
  if (response.status === 401 && !token && (await replaceToken(bearer)))
    return send(method, path, options);
  // A proxy's error page is no JSON.
  const failure = await response.json().catch(() => null);
  throw new ApiError(
    response.status,
    failure?.error ?? { message: `The answer was HTTP ${response.status}.` },
  );
}

/**
 * Resolves to the answer's JSON.
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<any>}
 */
export async function request(method, path, options = {}) {
  return reach((await send(method, path, options)).json(), options.signal);
}

/**
 * Yields each message of an NDJSON answer as it arrives.
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 * @returns {AsyncGenerator<any>}
 */
export async function* messages(method, path, options = {}) {
  const { body } = await send(method, path, options);
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (;;) {
    const { done, value } = await reach(reader.read(), options.signal);
    if (done) return;
    const lines = (partial + value).split("\n");
    partial = lines.pop() ?? "";
    yield* lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}
