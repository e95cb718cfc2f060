import type { IncomingMessage } from 'node:http'
import { parseAddress } from '../identity/address.ts'
import { clientBehind } from '../identity/proxies.ts'
import type { Engine } from '../limiter/engine.ts'
import type { Framework } from './framework.ts'

type Incoming = Pick<IncomingMessage, 'headers' | 'socket'>

const REMEDY = 'Set "trustProxy" to the number of proxies in front of the app, or to their ranges.'
const LONG_HEADER = 128

/** Engines that have seen a forwarded request, and have said whatever there was to say about it. */
const diagnosed = new WeakSet<Engine>()

export function clientAddress<Request>(
  engine: Engine,
  framework: Omit<Framework<Request, never>, 'headers'>,
  request: Request,
  incoming: Incoming,
): string | undefined {
  const forwardedFor = incoming.headers['x-forwarded-for'] as string | undefined
  const peer = incoming.socket.remoteAddress
  const { trustProxy } = engine.options

  let address: string | undefined
  if (trustProxy !== undefined) address = clientBehind(trustProxy, peer, forwardedFor)
  else {
    address = parseAddress(framework.address(request)) ?? parseAddress(peer)
    // A layer above has had the same request, and the same settings.
    if ((forwardedFor ?? incoming.headers.forwarded) !== undefined && !engine.outer && !diagnosed.has(engine)) {
      diagnose(engine, framework.trustsEveryone(request), incoming, address)
    }
  }
  // In V8 a slice keeps its whole string alive, so as a key it would hold on to however much the client sent.
  return forwardedFor !== undefined && forwardedFor.length > LONG_HEADER ? structuredClone(address) : address
}

function diagnose(engine: Engine, trustsEveryone: boolean, incoming: Incoming, address?: string): void {
  const { warn } = engine.audience
  const forwardedFor = incoming.headers['x-forwarded-for'] as string | undefined
  const peer = parseAddress(incoming.socket.remoteAddress)
  // A header that names no one but the peer shows nothing either way, so the next request is asked.
  if (!trustsEveryone && forwardedFor !== undefined && clientBehind(1, peer, forwardedFor) === peer) return

  diagnosed.add(engine)
  if (trustsEveryone) {
    warn(
      'TRUSTS_EVERY_PROXY',
      `The framework believes any X-Forwarded-For, so a client can choose its address. ${REMEDY}`,
    )
  } else if (address === peer) {
    warn(
      'TRUSTS_NO_PROXY',
      `Forwarded requests arrive but no proxy is trusted, so all who share one share a limit. ${REMEDY}`,
    )
  }
}
