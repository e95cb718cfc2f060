import { once } from 'node:events'
import { connect, createServer, type Socket } from 'node:net'
import { freePort, HOST } from './redis.ts'

/** A loopback TCP link to a server, which a test can break in the ways that networks do. */
export async function startProxy(target: number) {
  const sockets = new Set<Socket>()
  const state = { cut: false, losingReplies: false, onLoss: () => {} }
  const server = createServer((client) => {
    if (state.cut) return void client.destroy()
    const upstream = connect(target, HOST)
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay())
      socket.on('error', () => {})
      socket.on('close', () => [client, upstream].forEach((end) => void sockets.delete(end.destroy())))
    }
    client.pipe(upstream)
    upstream.on('data', (reply) => (state.losingReplies ? state.onLoss() : client.write(reply)))
  })
  const port = await freePort()
  await once(server.listen(port, HOST), 'listening')
  const drop = () => sockets.forEach((socket) => void socket.destroy())

  return {
    port,
    url: `redis://${HOST}:${port}`,
    cut() {
      state.cut = true
      drop()
    },
    restore() {
      state.cut = false
      state.losingReplies = false
    },
    /** The next command runs, and its connection drops before the reply. With `thenCut`, it stays down. */
    loseNextReply(thenCut = false) {
      state.losingReplies = true
      state.onLoss = () => {
        Object.assign(state, { losingReplies: false, cut: thenCut })
        drop()
      }
    },
    stop() {
      server.close()
      drop()
    },
  }
}
