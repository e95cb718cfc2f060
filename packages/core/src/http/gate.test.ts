import { IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { expect, test } from 'vitest'
import type { Framework } from './framework.ts'
import { Gate } from './gate.ts'

const bare: Framework<IncomingMessage, ServerResponse> = {
  incoming: (request) => request,
  outgoing: (response) => response,
  target: (request) => request.url as string,
  address: (request) => request.socket.remoteAddress,
  trustsEveryone: () => false,
  decision: () => undefined,
  setDecision() {},
}

function pass(
  gate: Gate<IncomingMessage, ServerResponse>,
  headers = {},
  socket: object = { remoteAddress: '10.0.0.1' },
) {
  const request = Object.assign(new IncomingMessage(socket as Socket), { method: 'GET', url: '/', headers })
  return gate.pass(request, new ServerResponse(request))
}

test('a request makes no promise unless a callback does', () => {
  const limits = { rate: '1/hour', by: () => 'one' }
  const gate = new Gate({ limits, identify: { caller: () => 'ann' }, routes: { '/': { cost: () => 1 } } }, bare)
  expect([pass(gate), pass(gate)]).toMatchObject(['go', { status: 429 }])
})

test('a connection that was reset before its address was read is not taken for a local proxy', () => {
  const gate = new Gate({ trustProxy: 'loopback' }, bare)
  expect(pass(gate, { 'x-forwarded-for': '203.0.113.7' }, { localAddress: '10.0.0.2', destroyed: false })).toBe('gone')
})

test('a counter does not keep the header that its address came in', () => {
  setFlagsFromString('--expose-gc')
  const heapUsed = () => {
    runInNewContext('gc()')
    return process.memoryUsage().heapUsed
  }
  const gate = new Gate({ limits: '1/hour', trustProxy: 1 }, bare)
  const before = heapUsed()
  for (let i = 0; i < 2000; i++) {
    const sent = `${'x'.repeat(16_000)}, 198.151.${100 + (i % 100)}.${100 + Math.floor(i / 100)}`
    pass(gate, { 'x-forwarded-for': Buffer.from(sent).toString('latin1') })
  }
  // The headers come to 32 MB.
  expect(heapUsed() - before).toBeLessThan(8e6)
  expect(gate.limiter.storeStatus().keys).toBe(2000)
})
