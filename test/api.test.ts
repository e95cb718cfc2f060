import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { build } from 'tsdown'
import { expect, onTestFinished, test } from 'vitest'
import { rootEntries } from '../scripts/entries.ts'

// After a deliberate change to the public types, run `npx vitest run test/api.test.ts --update` and commit api/.
test.each(Object.entries(rootEntries))('the public types of %s are those in api/', async (name, source) => {
  const outDir = mkdtempSync(join(tmpdir(), 'headgate-api-'))
  onTestFinished(() => rmSync(outDir, { recursive: true }))
  await build({
    config: false,
    entry: { types: source },
    outDir,
    dts: { oxc: true, emitDtsOnly: true },
    deps: { neverBundle: [/^@headgate\//] },
    logLevel: 'error',
  })
  const types = readFileSync(join(outDir, 'types.d.mts'), 'utf8')
  const withoutComments = types.replace(/\s*\/\*\*.*?\*\/|^\/\/#[^\n]*\n/gms, '')
  // The bundler's order follows the imports, which are no part of the surface.
  const declarations = withoutComments.split(/^(?=[a-z])/m).map((declaration) => declaration.trim())
  await expect(`${declarations.sort().join('\n').trim()}\n`).toMatchFileSnapshot(
    `../api/${name.replace('/', '-')}.d.ts`,
  )
})
