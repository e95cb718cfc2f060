import { readFile, stat } from 'node:fs/promises'
import { extname, resolve } from 'node:path'
import { type Config, type ConfigInput, describeConfig, HeadgateError, type Problem } from '@headgate/core'
import { parseDocument } from 'yaml'
import { counted } from './format.ts'
import { Failure, reasonOf } from './terminal.ts'

const MAX_BYTES = 1024 * 1024

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

async function readText(file: string): Promise<string> {
  const text = new TextDecoder().decode(await readFile(file))
  if (text.includes('\0')) throw new Error('it is not UTF-8 text. Save it as UTF-8.')
  if (!text.trim()) throw new Error('it is empty.')
  return text.replace(/\r\n?/g, '\n')
}

function readJson(text: string): unknown {
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch (error) {
    const lineAt = (_: string, at: string): string => `at line ${text.slice(0, Number(at)).split('\n').length}`
    const reason = reasonOf(error).replace(/\s+/g, ' ')
    throw new Error(`it is not JSON. ${reason.replace(/(?:in JSON )?at position (\d+).*/, lineAt)}`)
  }
  // JSON.parse keeps the last of two equal keys, which would lose a route's limit without a word.
  const twice = parseDocument(text).errors.find(({ code }) => code === 'DUPLICATE_KEY')
  if (twice) throw new Error(`the key at line ${twice.linePos?.[0].line} is there twice. Merge the two.`)
  return value
}

function readYaml(text: string): unknown {
  const document = parseDocument(text, { merge: true })
  const fault = document.errors[0] ?? document.warnings[0]
  if (fault) throw new Error(`it is not YAML. ${fault.message.replace(/:\n.*/s, '.')}`)
  return document.toJS()
}

async function readModule(file: string): Promise<unknown> {
  const { createJiti } = await import('jiti')
  const path = resolve(file)
  const exported = await createJiti(path, { fsCache: false, interopDefault: false }).import<unknown>(path)
  const isModule = isRecord(exported) && (exported.__esModule || Symbol.toStringTag in exported)
  const config = await (isModule ? (exported.default ?? exported.config) : exported)
  if (config === undefined) throw new Error('it exports no config. Write: export default defineConfig({ … })')
  if (typeof config === 'function' || (isRecord(config) && typeof config.consume === 'function')) {
    throw new Error('it exports a function or a limiter. Export the config itself: export default defineConfig({ … })')
  }
  return config
}

async function read(file: string): Promise<unknown> {
  const extension = extname(file).toLowerCase()
  if (!/^\.(json|ya?ml|[cm]?[jt]s)$/.test(extension)) {
    throw new Error('a config is a .json, .yaml, .js or .ts file, and comes before the other arguments.')
  }
  if ((await stat(file)).size > MAX_BYTES) throw new Error('it is larger than 1 MiB.')
  if (/[jt]s$/.test(extension)) return readModule(file)
  return (extension === '.json' ? readJson : readYaml)(await readText(file))
}

export const problemLine = ({ path, message }: Problem): string => (path ? `${path}: ${message}` : message)

/** What the file holds, not yet checked. */
async function readConfig(file: string): Promise<ConfigInput> {
  try {
    return (await read(file)) as ConfigInput
  } catch (error) {
    // A module that builds a store or a limiter has its options checked as it loads.
    if (error instanceof HeadgateError) throw invalid(file, error)
    const [first, ...rest] = reasonOf(error).split('\n')
    throw new Failure(`Cannot read ${file}: ${first}`, ...rest)
  }
}

/** A config that has passed the real schema. */
export async function loadConfig(file: string): Promise<Config> {
  const input = await readConfig(file)
  try {
    describeConfig(input)
  } catch (error) {
    throw error instanceof HeadgateError ? invalid(file, error) : error
  }
  const isBareLimit = !isRecord(input) || ['rate', 'limit', 'concurrency'].some((key) => key in input)
  return (isBareLimit ? { limits: input } : input) as Config
}

function invalid(file: string, { problems }: HeadgateError): Failure {
  return new Failure(
    `${file} has ${counted(problems.length, 'error')}:`,
    ...problems.map((each) => `  ${problemLine(each)}`),
  )
}
