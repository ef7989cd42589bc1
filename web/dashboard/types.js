// The parts of the API's answers that the views read. /openapi.json has them in full.

/** @typedef {import("./api.js").Problem} Problem */
/** @typedef {"setup" | "backfill" | "ready" | "paused" | "teardown" | "error"} Phase */
/** @typedef {{gte?: string, lt?: string}} Range */
/**
 * @typedef {{id: string, synced_through: string | null, code: string, reason: string,
 *   hint: string}} Staleness
 */
/** @typedef {{rows: number, found_at: string}} Drift */
/** @typedef {{type: string} & Record<string, any>} Side Its settings are under its type. */

/**
 * @template T
 * @typedef {{data: T[], has_more: boolean}} List
 */

/**
 * @typedef {object} Standing
 * @property {string} id
 * @property {Phase} status
 * @property {"active" | "paused" | "deleted"} desired_status
 * @property {number} generation
 * @property {string | null} synced_through
 * @property {string | null} failing_since
 * @property {Problem | null} last_error
 */

/**
 * @typedef {object} Settings
 * @property {Side} source
 * @property {Side} destination
 * @property {Record<string, string>} [labels]
 * @property {{name: string, enabled?: boolean}[]} [streams]
 * @property {boolean} [default_streams]
 * @property {Record<string, unknown>[]} [schedules]
 * @property {string} created_at
 * @property {string} updated_at
 */

/**
 * @typedef {object} Activity
 * @property {boolean} running
 * @property {number} lag_seconds
 * @property {number} inbox_depth
 * @property {string | null} next_run_at
 * @property {string | null} waiting_on
 * @property {Problem | null} warning
 * @property {Drift | null} drift
 * @property {Record<string, number>} drifted_streams
 * @property {Staleness | null} stale
 * @property {Owed[]} owed
 * @property {Schedule[]} schedules
 * @property {{at: string, error: Problem} | null} webhook_refusal
 * @property {{last_30_days: number, projected: number} | null} reads
 * @property {{connected: number, loaded: number, revoked: number} | null} accounts
 * @property {Job | null} verify
 * @property {Job | null} resync
 * @property {Record<string, Stream>} streams
 */

/**
 * @typedef {{stream: string | null, account_id: string, what: string, count: number, since: string,
 *   retry_at: string, error: Problem}} Owed
 */

/**
 * @typedef {object} Schedule
 * @property {string} cron
 * @property {string} run
 * @property {string} [to]
 * @property {string[] | null} streams
 * @property {number} job_id
 * @property {"scheduled" | "waiting" | "started"} state
 * @property {string | null} next_run_at
 * @property {{job_id: number, state: string, finished_at: string, summary: string | null,
 *   error: Problem | null} | null} last_run
 */

/**
 * @typedef {{id: string, host: string, pid: number, version: string, workers: number,
 *   notifies: boolean, started_at: string, seen_at: string, self: boolean}} Daemon
 */

/** @typedef {Standing & Settings} Pipeline */
/** @typedef {Standing & Activity} PipelineStatus */

/**
 * @typedef {object} Stream
 * @property {string} status
 * @property {number} [record_count]
 * @property {number} [fraction]
 * @property {string | null} [synced_through]
 * @property {string | null} [listed_at]
 * @property {Range} [total_range]
 * @property {Range[]} [completed_ranges]
 * @property {string} [message]
 * @property {string} [hint]
 */

/**
 * @typedef {object} Job A verify or a resync.
 * @property {number} id
 * @property {string} kind
 * @property {string} state
 * @property {number} fraction
 * @property {{repair?: boolean, streams?: string[], time_range?: Range}} request
 * @property {string | null} waiting_on
 * @property {string | null} finished_at
 * @property {Problem | null} last_error
 * @property {Record<string, Finding> | null} streams
 */

/** @typedef {"checked" | "missing" | "different" | "extra" | "remaining"} Tally */
/**
 * @typedef {Stream & {[name in Tally]?: number} & {samples?: Record<string, string[]>}} Finding
 */

/**
 * @typedef {object} Survey Of GET /status.
 * @property {string} version
 * @property {Record<Phase | "total", number>} pipelines
 * @property {{due: number}} jobs
 * @property {{busy: number, limit: number}} [workers] absent for a token with a selector
 * @property {{failing: number, stale: number, warned: number, drifted: number}} problems
 * @property {Pick<Standing, "id" | "desired_status" | "failing_since" | "last_error">[]} failing
 * @property {Staleness[]} stale
 * @property {{id: string, warning: Problem}[]} warned
 * @property {{id: string, drift: Drift}[]} drifted
 * @property {{id: string, count: number}[]} owing
 * @property {Daemon[]} [daemons] absent for a token with a selector
 * @property {(Problem & {last_seen_at: string})[]} troubles
 */

export {};
