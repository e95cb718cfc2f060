// Usage: pnpm bench [suite…]. Prints Markdown.
import { cpus } from 'node:os'
import { startRedis } from '../test/support/redis.ts'

const QUICK = ['redis', 'memory', 'http']
const SUITES = [...QUICK, 'algorithms', 'footprint', 'churn']

const chosen =
  process.argv.length > 2 ? process.argv.slice(2).flatMap((name) => (name === 'all' ? SUITES : name)) : QUICK
const unknown = chosen.find((name) => !SUITES.includes(name))
if (unknown !== undefined) {
  console.error(`${JSON.stringify(unknown)} is not a suite. Choose from ${SUITES.join(', ')} and all.`)
  process.exit(2)
}

const redis = await startRedis()
try {
  const [, version] = /redis_version:(\S+)/.exec(await redis.call('info', 'server'))
  console.log(`Node ${process.versions.node}, Redis ${version}, ${cpus().length} × ${cpus()[0].model}`)
  for (const name of chosen) {
    await (await import(`./suites/${name}.mjs`)).run({ url: redis.url, flush: () => redis.call('flushall') })
  }
} finally {
  await redis.stop()
}
