import { getSystemErrorMap } from 'node:util'

export interface Output {
  write(text: string): unknown
  readonly isTTY?: boolean | undefined
}

export interface Terminal {
  readonly stdin: AsyncIterable<Buffer> & { readonly isTTY?: boolean | undefined }
  readonly stdout: Output
  readonly stderr: Output
}

/** A failure that the user can put right. It is shown without a stack trace. */
export class Failure extends Error {
  readonly lines: readonly string[]

  constructor(...lines: string[]) {
    super(lines.join('\n'))
    this.lines = lines
  }
}

/** Control characters, and the invisible ones that reorder or hide text. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu

function escaped(character: string): string {
  return character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/** Text from a file, in a form that cannot move the cursor or pass for other text. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escaped)
}

export function print(output: Output, lines: readonly string[]): void {
  output.write(`${lines.map(printable).join('\n')}\n`)
}

/** Escaping leaves the value as it was, since such characters occur only inside JSON's strings. */
export function printJson(output: Output, value: unknown): void {
  print(output, JSON.stringify(value, null, 2).split('\n'))
}

/** An error's message, without the code and call that Node puts around those of the system. */
export function reasonOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error)
  const { errno, syscall } = error as NodeJS.ErrnoException
  return (syscall && errno && getSystemErrorMap().get(errno)?.[1]) || error.message
}
