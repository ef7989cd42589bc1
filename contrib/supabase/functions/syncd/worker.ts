// The entry point on Cloudflare Workers, which pass the variables, and on Bun, which has them.
import { handle } from './handler.ts'

type Variables = Record<string, string | undefined>

declare const Bun: { env: Variables } | undefined

export default {
  idleTimeout: 0, // Bun would close a request that is silent for 10 seconds
  fetch(request: Request, variables: Variables): Promise<Response> {
    return handle(request, (name) => (typeof Bun === 'undefined' ? variables : Bun.env)[name])
  },
}
