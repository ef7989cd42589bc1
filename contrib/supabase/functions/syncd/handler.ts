// POST .../sync makes one run from the saved state, and POST .../webhook applies one event.
import { type Environment, type Eof, Refusal, rpc, setting, Syncd } from './services.ts'
import { hasBearer, isSigned } from './signature.ts'

/** Keeps the function alive after its answer, until the work is done. */
type Keep = (work: Promise<unknown>) => void
type Lease = { run_id: string; state: string | null }

// Supabase ends a worker after 150 seconds, and may give a request to one that is half that old.
const RUN_SECONDS = 50
const LEASE_SECONDS = RUN_SECONDS + 80
const WEBHOOK_SECONDS = 15
const BODY_LIMIT = 4 << 20

function refusal(status: number, message: string): Response {
  return Response.json({ error: { message } }, { status })
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

async function makeRun(syncd: Syncd, lease: Lease, environment: Environment): Promise<Response> {
  const run = lease.run_id
  let eof: Eof
  try {
    eof = await syncd.run(lease.state, RUN_SECONDS)
  } catch (error) {
    const failure = messageOf(error)
    if (error instanceof Refusal) {
      await rpc(environment, 'syncd_end_run', { run, eof: null, failure })
    } else {
      await rpc(environment, 'syncd_abandon_run', { run, failure })
    }
    return refusal(502, failure)
  }
  // An ending state covers only what is committed, even that of a run that has failed.
  const values = { run, eof: eof.text, failure: eof.failure }
  if (!(await rpc<boolean>(environment, 'syncd_end_run', values))) {
    return refusal(409, 'the run has lost its lease, so its state is not saved')
  }
  return eof.failure ? refusal(502, eof.failure) : Response.json({ has_more: eof.hasMore })
}

async function sync(request: Request, environment: Environment, keep?: Keep): Promise<Response> {
  if (!hasBearer(request, setting(environment, 'SYNCD_CRON_SECRET'))) {
    return refusal(401, 'this needs the secret of the schedule')
  }
  const syncd = new Syncd(environment)
  const lease = await rpc<Lease | null>(environment, 'syncd_begin_run', { seconds: LEASE_SECONDS })
  if (!lease) return refusal(409, 'another run is under way')

  const outcome = makeRun(syncd, lease, environment)
  if (!keep) return outcome
  // While pg_net waits for an answer, it sends none of the project's later requests.
  keep(outcome.catch((error) => console.error(`sync: ${messageOf(error)}`)))
  return Response.json({ started: true }, { status: 202 })
}

/** Null if the body is too large. Anyone can send one. */
async function readBody(request: Request): Promise<Blob | null> {
  const reader = request.body?.getReader()
  const pieces: BlobPart[] = []
  for (let size = 0, next; (next = await reader?.read()) && !next.done; pieces.push(next.value)) {
    if ((size += next.value.length) > BODY_LIMIT) return null
  }
  return new Blob(pieces)
}

function parseEvent(text: string): object | null {
  try {
    const event = JSON.parse(text)
    return typeof event.id === 'string' && typeof event.type === 'string' ? event : null
  } catch {
    return null
  }
}

/** Takes no lease, and so goes beside a sync. Stamps decide between the rows of the two. */
async function webhook(request: Request, environment: Environment): Promise<Response> {
  const secrets = setting(environment, 'STRIPE_WEBHOOK_SECRET').split(/[\s,]+/).filter(Boolean)
  const body = await readBody(request)
  if (!body) return refusal(413, 'the body is too large')
  if (!(await isSigned(request.headers.get('Stripe-Signature') ?? '', body, secrets))) {
    return refusal(401, 'the signature is wrong, or too old')
  }
  const event = parseEvent(await body.text())
  if (!event) return refusal(400, 'the body is no event')

  // Given no state, syncd trusts no payload, and fetches the object.
  const eof = await new Syncd(environment).run(null, WEBHOOK_SECONDS, event)
  if (eof.failure || eof.hasMore) throw new Error(eof.failure ?? 'the event was not stored in time')
  return Response.json({ received: true })
}

export async function handle(
  request: Request, environment: Environment, keep?: Keep,
): Promise<Response> {
  const name = new URL(request.url).pathname.split('/').pop()
  const route = name === 'sync' ? sync : name === 'webhook' ? webhook : null
  if (!route) return refusal(404, 'the routes are /sync and /webhook')
  if (request.method !== 'POST') return refusal(405, 'use POST')
  try {
    return await route(request, environment, keep)
  } catch (error) {
    // The caller may be anyone, so the cause goes only to the log.
    console.error(`${name}: ${messageOf(error)}`)
    return refusal(503, "it has failed; see the function's log")
  }
}
