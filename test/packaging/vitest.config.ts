import { defineConfig } from 'vitest/config'

export default defineConfig({ test: { dir: import.meta.dirname, testTimeout: 300_000, hookTimeout: 600_000 } })
