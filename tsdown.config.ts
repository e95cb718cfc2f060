import { defineConfig, type UserConfig } from 'tsdown'
import { aliases, command, entries, rootEntries } from './scripts/entries.ts'

const library: UserConfig = {
  format: ['esm', 'cjs'],
  target: 'node20.19',
  fixedExtension: true,
  tsconfig: `${import.meta.dirname}/tsconfig.json`,
  dts: { oxc: true },
  loader: { '.lua': 'text' },
  outputOptions: { exports: 'named' },
  logLevel: 'warn',
}

export default defineConfig([
  // The root package bundles the sources, so that it installs from a git URL with no workspace around it.
  { ...library, name: 'headgate', entry: { ...rootEntries, headgate: command }, alias: aliases },
  ...Object.entries(entries).map(([name, entry]) => ({ ...library, name, cwd: `packages/${name}`, entry })),
  { ...library, name: 'cli', cwd: 'packages/cli', entry: { headgate: command }, format: 'esm', dts: false },
])
