// The entry point on Supabase.
import { handle } from './handler.ts'

declare const Deno: {
  env: { get(name: string): string | undefined }
  serve(handler: (request: Request) => Promise<Response>): unknown
}
declare const EdgeRuntime: { waitUntil(work: Promise<unknown>): void } | undefined

// Plain Deno has no EdgeRuntime.
const keep = typeof EdgeRuntime === 'undefined' ? undefined : EdgeRuntime.waitUntil.bind(EdgeRuntime)

Deno.serve((request) => handle(request, (name) => Deno.env.get(name), keep))
