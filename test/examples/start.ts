import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const PRINTED_URL = /http:\/\/127\.0\.0\.1:\d+(?=\D)/
const START_TIMEOUT_MS = 25_000

export interface Example {
  /** Such as `http://127.0.0.1:41234`. */
  url: string
  pid: number
  /** All that it has printed so far, on either stream. */
  output(): string
  /** Resolves once the process has gone. */
  stop(signal?: NodeJS.Signals): Promise<void>
}

/** Starts a file such as `examples/demo/server.ts` on a free port, and waits for it to print its URL. */
export async function startExample(file: string, env: Record<string, string> = {}): Promise<Example> {
  // `--import` keeps it to one process. The tsx command would put the server in a child with another pid.
  const child = spawn(process.execPath, ['--import', 'tsx', file], {
    cwd: ROOT,
    env: { ...process.env, PORT: '0', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  const closed = once(child, 'close')
  const stop = async (signal: NodeJS.Signals = 'SIGKILL') => {
    child.kill(signal)
    await closed
  }

  let output = ''
  const timeout = setTimeout(stop, START_TIMEOUT_MS)
  const url = await new Promise<string>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        output += text
        const printed = stream === child.stdout && PRINTED_URL.exec(output)
        if (printed) resolve(printed[0])
      })
    }
    closed.then(() => reject(new Error(`${file} ended before it printed a URL:\n${output}`)), reject)
  }).finally(() => clearTimeout(timeout))

  return { url, pid: child.pid as number, output: () => output, stop }
}
