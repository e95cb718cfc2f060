#!/usr/bin/env node
import type { Writable } from 'node:stream'
import { run } from './program.ts'

const flushed = (stream: Writable): Promise<unknown> => new Promise((resolve) => stream.write('', resolve))

// A reader such as `head` closes the pipe once it has enough.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error
  process.exit()
})

void run(process.argv.slice(2), process).then(async (status) => {
  await Promise.all([flushed(process.stdout), flushed(process.stderr)])
  // A config file may have opened connections that are not ours to close.
  process.exit(status)
})
