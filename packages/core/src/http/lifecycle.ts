import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import type { Duplex } from 'node:stream'

/** HTTP/2 shares a socket between requests, and cancels one by destroying its stream. */
type Response = ServerResponse & { stream?: Duplex }

/** One listener per socket, however many requests are pipelined on it. */
const openBySocket = new WeakMap<Socket, Set<() => void>>()

export function hasLeft(request: IncomingMessage, response: Response): boolean {
  return response.stream ? response.stream.destroyed : response.destroyed || request.socket.destroyed === true
}

/** Node cannot tell who was on a connection that closed before anyone asked. A Unix socket has no local address. */
export function leftNoAddress(socket: Socket): boolean {
  return socket.remoteAddress === undefined && (socket.destroyed || socket.localAddress !== undefined)
}

/** Calls back once, when the response is over. `completed` is false if the client left before the app had answered. */
export function onEnd(request: IncomingMessage, response: Response, callback: (completed: boolean) => void): void {
  if (hasLeft(request, response)) {
    callback(false)
    return
  }
  if (response.stream) {
    // The response to a cancelled HEAD emits nothing. Its stream does.
    response.stream.once('close', () => callback(response.writableEnded))
    return
  }
  // Nor does a pipelined response that is still queued when the client leaves. Its socket does.
  const open = openOn(request.socket)
  const end = (): void => {
    open.delete(end)
    response.off('finish', end).off('close', end)
    callback(response.writableEnded)
  }
  open.add(end)
  response.on('finish', end).on('close', end)
}

function openOn(socket: Socket): Set<() => void> {
  const known = openBySocket.get(socket)
  if (known) return known
  const open = new Set<() => void>()
  openBySocket.set(socket, open)
  socket.once('close', () => {
    for (const end of open) end()
  })
  return open
}
