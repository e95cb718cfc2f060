import { type BuildResult, build } from 'esbuild'
import { aliases } from '../../scripts/entries.ts'

/** The whole client, as an app's bundler would ship it to a browser. */
export async function bundleClient(): Promise<{ code: string; inputs: string[] }> {
  const { outputFiles, metafile }: BuildResult<{ write: false; metafile: true }> = await build({
    stdin: { contents: "export * from '@headgate/client'", resolveDir: import.meta.dirname },
    alias: aliases,
    bundle: true,
    minify: true,
    format: 'esm',
    platform: 'browser',
    write: false,
    metafile: true,
  })
  return { code: outputFiles.map(({ text }) => text).join(''), inputs: Object.keys(metafile.inputs) }
}
