// The two servers that the function calls: syncd, and the project's PostgREST.

export type Environment = (name: string) => string | undefined

/** The end of a run. `text` is as syncd sent it, since JSON.parse would round large numbers. */
export interface Eof {
  text: string
  hasMore: boolean
  failure: string | null
}

/** syncd has answered with an error, and so has no run under way. */
export class Refusal extends Error {}

const DATABASE_SECONDS = 10

export function setting(environment: Environment, name: string): string {
  const value = environment(name)?.trim()
  if (!value) throw new Error(`the secret ${name} is not set`)
  return value
}

function post(url: string, headers: Record<string, string>, body: string, seconds: number) {
  return fetch(url, {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', ...headers },
    body,
    redirect: 'manual', // a redirect would take the secrets elsewhere
    signal: AbortSignal.timeout(seconds * 1000),
  })
}

/** Calls one of the functions of setup.sql. */
export async function rpc<T>(environment: Environment, name: string, values = {}): Promise<T> {
  const key = setting(environment, 'SUPABASE_SERVICE_ROLE_KEY')
  const url = `${setting(environment, 'SUPABASE_URL').replace(/\/+$/, '')}/rest/v1/rpc/${name}`
  const headers = { apikey: key, Authorization: `Bearer ${key}` }
  const response = await post(url, headers, JSON.stringify(values), DATABASE_SECONDS)
  const text = await response.text()
  if (!response.ok) throw new Error(`${name} answered ${response.status}: ${text.slice(0, 300)}`)
  return JSON.parse(text || 'null')
}

/** The members of an eof that tell how its run went. */
interface Outcome {
  status: string
  has_more: boolean
  error?: { message: string }
  request_progress?: {
    derived?: { total_record_count?: number }
    source?: { waiting_on?: string | null }
  }
}

function failureOf({ status, has_more, error, request_progress: progress }: Outcome): string | null {
  if (status === 'failed') return error?.message ?? 'the run has failed'
  // syncd retries Stripe for longer than a run lasts, and the outage would go unreported.
  const cause = has_more && !progress?.derived?.total_record_count && progress?.source?.waiting_on
  return cause ? `the run has stored nothing: ${cause}` : null
}

export class Syncd {
  #url: string
  #token: string
  #pipeline: string

  constructor(environment: Environment) {
    this.#url = setting(environment, 'SYNCD_URL').replace(/\/+$/, '')
    this.#token = setting(environment, 'SYNCD_TOKEN')
    this.#pipeline = setting(environment, 'SYNCD_PIPELINE')
    if (!/^(https:\/\/|http:\/\/(127\.0\.0\.1|localhost)(:\d+)?$)/.test(this.#url)) {
      throw new Error('SYNCD_URL must start with https://')
    }
    try {
      JSON.parse(this.#pipeline)
    } catch {
      throw new Error('SYNCD_PIPELINE is not JSON') // the parser's message would quote a key
    }
  }

  /** Makes a run of at most `seconds`. `state` is JSON. With `event`, it applies only that. */
  async run(state: string | null, seconds: number, event?: object): Promise<Eof> {
    const members = [`"pipeline":${this.#pipeline}`, `"time_limit":${seconds}`]
    if (state) members.push(`"state":${state}`)
    const input = { type: 'source_input', source_input: event }
    if (event) members.push(`"stdin":[${JSON.stringify(input)}]`)

    const headers = { Authorization: `Bearer ${this.#token}` }
    const url = `${this.#url}/pipeline_sync_batch`
    const response = await post(url, headers, `{${members.join()}}`, seconds + 20)
    const text = await response.text()
    if (!response.ok) {
      const message = `syncd answered ${response.status}: ${text.slice(0, 1000)}`
      // These statuses come from a proxy, which may have given up on a run that goes on.
      const mayGoOn = response.status === 502 || response.status > 503
      throw mayGoOn ? new Error(message) : new Refusal(message)
    }
    const eof = JSON.parse(text)
    if (typeof eof.has_more !== 'boolean') throw new Error('the answer of SYNCD_URL is no eof')
    return { text, hasMore: eof.has_more, failure: failureOf(eof) }
  }
}
