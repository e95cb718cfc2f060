import { parseAddress } from '../identity/address.ts'
import { clientBehind } from '../identity/proxies.ts'
import type { Engine } from '../limiter/engine.ts'
import type { Framework } from './framework.ts'

const REMEDY = 'Set "trustProxy" to the number of proxies in front of the app, or to their ranges.'

/** Engines that have seen a forwarded request, and have said whatever there was to say about it. */
const diagnosed = new WeakSet<Engine>()

export function clientAddress<Request>(
  engine: Engine,
  framework: Framework<Request, never>,
  request: Request,
): string | undefined {
  const { headers, socket } = framework.incoming(request)
  const forwardedFor = headers['x-forwarded-for'] as string | undefined
  const { trustProxy } = engine.options
  if (trustProxy !== undefined) return clientBehind(trustProxy, socket.remoteAddress, forwardedFor)

  const claimed = framework.address(request)
  if ((forwardedFor ?? headers.forwarded) !== undefined && !diagnosed.has(engine)) {
    diagnosed.add(engine)
    const { warn } = engine.audience
    if (framework.trustsEveryone(request)) {
      warn(
        'TRUSTS_EVERY_PROXY',
        `The framework believes any X-Forwarded-For, so a client can choose its address. ${REMEDY}`,
      )
    } else if (
      (claimed || undefined) === socket.remoteAddress &&
      parseAddress(forwardedFor) !== parseAddress(claimed)
    ) {
      warn(
        'TRUSTS_NO_PROXY',
        `Forwarded requests arrive but no proxy is trusted, so all who share one share a limit. ${REMEDY}`,
      )
    }
  }
  return parseAddress(claimed) ?? parseAddress(socket.remoteAddress)
}
