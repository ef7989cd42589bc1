// Who is calling: Stripe, by its signature, or the scheduler, by its secret.

const TOLERANCE_SECONDS = 300
const encoder = new TextEncoder()

function keyOf(secret: string): Promise<CryptoKey> {
  const algorithm = { name: 'HMAC', hash: 'SHA-256' }
  return crypto.subtle.importKey('raw', encoder.encode(secret), algorithm, false, ['sign'])
}

async function digest(secret: string, message: BufferSource): Promise<string> {
  const bytes = new Uint8Array(await crypto.subtle.sign('HMAC', await keyOf(secret), message))
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('')
}

/** Takes as long wherever the two differ. */
function isSame(given: string, wanted: string): boolean {
  let difference = given.length ^ wanted.length
  for (let i = 0; i < wanted.length; i++) difference |= given.charCodeAt(i) ^ wanted.charCodeAt(i)
  return difference === 0
}

export function hasBearer(request: Request, secret: string): boolean {
  return isSame(request.headers.get('Authorization') ?? '', `Bearer ${secret}`)
}

/** Whether the Stripe-Signature header is recent, and made with any of the secrets. */
export async function isSigned(header: string, body: Blob, secrets: string[]): Promise<boolean> {
  const pairs = header.split(',').map((pair) => pair.trim().split('='))
  const time = pairs.find(([name]) => name === 't')?.[1] ?? ''
  if (!/^\d+$/.test(time) || Math.abs(Date.now() / 1000 - Number(time)) > TOLERANCE_SECONDS) {
    return false
  }
  const message = await new Blob([`${time}.`, body]).arrayBuffer()
  for (const secret of secrets) {
    const wanted = await digest(secret, message)
    if (pairs.some(([name, value]) => name === 'v1' && isSame(value ?? '', wanted))) return true
  }
  return false
}
