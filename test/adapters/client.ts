import { once } from 'node:events'
import type { Server } from 'node:http'
import { type AddressInfo, connect, type Socket } from 'node:net'
import { text } from 'node:stream/consumers'
import supertest from 'supertest'
import { onTestFinished } from 'vitest'

export type Headers = Record<string, string>

/** `'POST /login'`, or just a path for a GET. */
export function methodAndPath(line: string): [method: string, path: string] {
  const [, method = 'GET', path = ''] = /^(?:([A-Z]+) )?(.*)$/s.exec(line) ?? []
  return [method, path]
}

/** A request exactly as it goes on the wire, since HTTP clients tidy the spellings that matter here. */
function onTheWire(line: string, headers: Headers): string {
  const fields = Object.entries({ host: 'localhost', ...headers }).map(([name, value]) => `${name}: ${value}\r\n`)
  return `${methodAndPath(line).join(' ')} HTTP/1.1\r\n${fields.join('')}\r\n`
}

/** Serves on a free loopback port until the test ends, and gives the ways to call it. */
export async function listen(server: Server) {
  const sockets = new Set<Socket>()
  server.on('connection', (socket) => sockets.add(socket))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy()
    server.close()
  })
  const { port } = server.address() as AddressInfo
  const url = `http://127.0.0.1:${port}`

  async function send(line = '/', headers: Headers = {}): Promise<supertest.Response> {
    const [method, path] = methodAndPath(line)
    return supertest(url)[method.toLowerCase()](path).set(headers)
  }

  /** Sends in turn. Each is a request line, or headers for `GET /`. */
  async function sendAll(requests: (string | Headers)[], headers?: Headers): Promise<supertest.Response[]> {
    const responses = []
    for (const each of requests)
      responses.push(await (typeof each === 'string' ? send(each, headers) : send('/', each)))
    return responses
  }

  /** Pipelines requests on one connection, which the test may then drop. */
  function open(lines: string[], headers: Headers = {}): Socket {
    const socket = connect(port, '127.0.0.1').on('error', () => socket.destroy())
    socket.write(lines.map((line) => onTheWire(line, headers)).join(''), 'latin1')
    return socket
  }

  return {
    url,
    send,
    sendAll,
    open,
    statuses: async (...args: Parameters<typeof sendAll>) => (await sendAll(...args)).map(({ status }) => status),
    /** The status of a request sent byte for byte. */
    async raw(line: string, headers: Headers = {}): Promise<number> {
      return Number((await text(open([line], { connection: 'close', ...headers }))).split(' ')[1])
    },
    /** Drops a connection, and waits until the server has noticed. */
    async hangUp(socket: Socket): Promise<void> {
      const accepted = [...sockets].find(({ remotePort }) => remotePort === socket.localPort) as Socket
      socket.destroy()
      await new Promise((resolve) => accepted.once('close', resolve))
    },
  }
}

export const times = <T>(count: number, item: T): T[] => Array.from({ length: count }, () => item)
export const from = (address: string): Headers => ({ 'x-forwarded-for': address })
export const key = (apiKey: string): Headers => ({ 'x-api-key': apiKey })
export const bearer = (token: string): Headers => ({ authorization: `Bearer ${token}` })
export const remaining = ({ headers }: supertest.Response) => headers['x-ratelimit-remaining']
