import { execFile } from 'node:child_process'
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { build } from 'esbuild'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { aliases, command, rootEntries } from '../../scripts/entries.ts'
import { type RedisServer, startRedis } from '../support/redis.ts'
import { combined, configFile, file, folder, logFile } from './support.ts'

const ROOT = join(import.meta.dirname, '../..')
let redis: RedisServer

/** Installs the sources as `headgate` under `project`, beside its dependencies and the named peers. */
async function install(project: string, peers: string[]) {
  const modules = join(project, 'node_modules')
  const { dependencies } = (await import('../../package.json')).default
  mkdirSync(modules, { recursive: true })
  for (const name of [...Object.keys(dependencies), ...peers]) {
    symlinkSync(join(ROOT, 'node_modules', name), join(modules, name), 'junction')
  }
  await build({
    entryPoints: { headgate: command, index: rootEntries.index, redis: rootEntries.redis },
    outdir: join(modules, 'headgate'),
    alias: aliases,
    loader: { '.lua': 'text' },
    packages: 'external',
    platform: 'node',
    format: 'esm',
    bundle: true,
    splitting: true,
  })
  const exports = { '.': './index.js', './redis': './redis.js' }
  writeFileSync(join(modules, 'headgate/package.json'), JSON.stringify({ type: 'module', exports }))
}

const spawned = (project: string, args: string[], nodeFlags: string[] = []) =>
  promisify(execFile)(process.execPath, [...nodeFlags, join(project, 'node_modules/headgate/headgate.js'), ...args], {
    timeout: 25_000,
    maxBuffer: 2 ** 26,
  })

const withClient = () =>
  file(
    '.ts',
    `import { defineConfig } from 'headgate'
    import { redisStore } from 'headgate/redis'
    import { Redis } from 'ioredis'
    const client: Redis = new Redis('${redis.url}')
    export default defineConfig({ name: 'api', store: redisStore({ client }), limits: '1/min' })`,
  )

beforeAll(async () => {
  redis = await startRedis()
  await install(folder, ['ioredis'])
})
afterAll(() => redis.stop())

test('the offline commands exit though the config holds a Redis client, and never use it; ban does', async () => {
  const commandsSeen = async () =>
    [...(await redis.call('info', 'commandstats')).matchAll(/cmdstat_([a-z]+)/g)]
      .map(([, name]) => name)
      // What a client says of its own accord as it connects, and what Valkey asks itself as it starts.
      .filter((name) => !['hello', 'info', 'client', 'config'].includes(name))
  const config = withClient()
  for (const args of [
    ['check', config],
    ['explain', config, '/'],
    ['docs', config],
  ]) {
    expect((await spawned(folder, args)).stderr).toBe('')
  }
  const { stdout } = await spawned(folder, ['replay', config, logFile([combined(0), combined(1)]), '--json'])
  expect(JSON.parse(stdout)).toMatchObject({ requests: 2, refused: 1, unreadable: 0 })
  expect(await commandsSeen()).toEqual([])

  expect((await spawned(folder, ['ban', config, 'ann'])).stdout).toContain(`:${redis.port} (prefix "headgate")`)
  expect(await commandsSeen()).toContain('evalsha')
})

test('an error is a message and the status 1', async () => {
  await expect(spawned(folder, ['check', configFile('5/15mni')])).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/has 1 error:\n.*unknown unit.*\n$/),
  })
})

test('a log larger than the heap is replayed, and a long report arrives whole', async () => {
  const padding = ` "${'x'.repeat(1000)}"`
  const lines = Array.from(
    { length: 80_000 },
    (_, i) => `${combined(i, { ip: `2001:db8:${(i >> 5).toString(16)}::1234` })}${padding}`,
  )
  const args = ['replay', configFile('1/min'), logFile(lines), '--json', '--top', 'all']
  const report = JSON.parse((await spawned(folder, args, ['--max-old-space-size=48'])).stdout)
  expect(report).toMatchObject({ requests: 80_000, refused: 77_500 })
  expect(report.topCallers).toHaveLength(2500)
})

test('without ioredis, only --redis asks for it', async () => {
  const bare = `${folder}-bare`
  onTestFinished(() => rmSync(bare, { recursive: true }))
  await install(bare, [])
  const config = configFile({ name: 'api', limits: '1/min' })
  expect((await spawned(bare, ['check', config])).stdout).toMatch(/is valid/)
  await expect(spawned(bare, ['usage', config, 'ann', '--redis', redis.url])).rejects.toMatchObject({
    stderr: expect.stringContaining('npm install ioredis'),
  })
})
