import { describeConfig } from '@headgate/core'
import { loadConfig } from '../config-file.ts'
import { print, type Terminal } from '../terminal.ts'

export async function docs(terminal: Terminal, file: string, options: { title?: string }): Promise<void> {
  const page = describeConfig(await loadConfig(file)).markdown(options)
  print(terminal.stdout, page.trimEnd().split('\n'))
}
