import { type Config, createLimiter, type Limiter, memoryStore } from '@headgate/core'
import { rateLimit } from '@headgate/express'
import express from 'express'
import request from 'supertest'
import { describe, expect, it } from 'vitest'
import { testClock } from '../support/clock.ts'
import { libraries } from './libraries.ts'

const limiterOf = (config: Config, clock = testClock()) => createLimiter({ ...config, store: memoryStore({ clock }) })

async function repeat(times: number, limiter: Limiter, ...args: Parameters<Limiter['consume']>) {
  for (let i = 0; i < times; i++) await limiter.consume(...args)
}

describe.each(libraries)('$name', ({ create }) => {
  function reported(config: Config, clock = testClock()) {
    const metrics = create()
    const limiter = limiterOf(config, clock)
    return { ...metrics, limiter, stop: metrics.report(limiter) }
  }

  it('starts the series that alerts need at zero', async () => {
    const { series } = reported({ limits: '2/min' })
    expect(Object.values(await series('decisions_total', { zeros: true }))).toEqual(Array(7).fill(0))
    expect(Object.values(await series('penalties_total', { zeros: true }))).toEqual([0, 0])
    expect(await series('store_errors_total', { zeros: true })).toEqual({ 'limiter=default': 0 })
  })

  it('counts decisions by outcome, and refusals by limit and tier', async () => {
    const { limiter, series } = reported({
      defaultTier: 'free',
      tiers: { free: '2/min', pro: '3/hour' },
      routes: { 'GET /health': false },
    })
    await repeat(5, limiter, 'a')
    await repeat(4, limiter, { id: 'b', tier: 'pro' })
    await limiter.consume('c', { cost: 9 })
    await limiter.consume('c', { path: '/health' })
    expect(await series('decisions_total')).toEqual({
      'limiter=default outcome=allowed': 5,
      'limiter=default outcome=exempt': 1,
      'limiter=default outcome=limited': 4,
      'limiter=default outcome=oversized': 1,
    })
    expect(await series('refusals_total')).toEqual({
      'limit=min limiter=default outcome=limited tier=free': 3,
      'limit=hour limiter=default outcome=limited tier=pro': 1,
      'limit=min limiter=default outcome=oversized tier=free': 1,
    })
  })

  it('leaves out the limit and the tier of a refusal that has neither', async () => {
    const { limiter, series } = reported({ limits: '2/min', deny: ['192.0.2.0/24'] })
    await limiter.consume({ ip: '192.0.2.1' })
    expect(await series('refusals_total')).toEqual({ 'limiter=default outcome=banned': 1 })
  })

  it('counts what a shadow limit would refuse, and each crossing of nearLimit', async () => {
    const { limiter, series } = reported({ limits: ['10/min', { name: 'trial', rate: '6/min', shadow: true }] })
    await repeat(10, limiter, 'a')
    expect(await series('shadow_refusals_total')).toEqual({ 'limit=trial limiter=default': 4 })
    expect(await series('near_limit_total')).toEqual({ 'limit=min limiter=default': 1 })
    expect(await series('refusals_total')).toEqual({})
  })

  it('counts a block or a ban once, when it begins', async () => {
    const clock = testClock()
    const { limiter, series } = reported({ limits: '1/min', penalty: { block: '1min', banAfter: 2 } }, clock)
    await repeat(5, limiter, 'a')
    clock.advance(60_000)
    await repeat(5, limiter, 'a')
    await limiter.ban('b')
    expect(await series('penalties_total')).toEqual({
      'limiter=default outcome=blocked': 1,
      'limiter=default outcome=banned': 2,
    })
  })

  it('times the store in seconds, and reads its state at each collection', async () => {
    const { limiter, series } = reported({ limits: '2/min' })
    let totalMs = 0
    limiter.on('store-call', ({ durationMs }) => {
      totalMs += durationMs
    })
    await repeat(2, limiter, 'a')
    expect(await series('store_keys')).toEqual({ 'limiter=default': 1 })
    await limiter.consume('b')
    expect(await series('store_keys')).toEqual({ 'limiter=default': 2 })
    expect(await series('store_up')).toEqual({ 'limiter=default': 1 })
    expect(await series('store_duration_seconds_count')).toEqual({ 'limiter=default': 3 })
    expect(await series('store_duration_seconds_sum')).toEqual({ 'limiter=default': expect.closeTo(totalMs / 1000, 9) })
  })

  it('keeps named limiters apart, and adds up those of one name', async () => {
    const { report, series } = create()
    for (const name of [undefined, undefined, 'jobs']) {
      const limiter = limiterOf({ limits: '2/min' })
      report(limiter, { name })
      await limiter.consume('a')
    }
    expect(await series('decisions_total')).toEqual({
      'limiter=default outcome=allowed': 2,
      'limiter=jobs outcome=allowed': 1,
    })
    expect(await series('store_keys')).toEqual({ 'limiter=default': 2, 'limiter=jobs': 1 })
    expect(await series('store_up')).toEqual({ 'limiter=default': 1, 'limiter=jobs': 1 })
  })

  it('stops when told, and can start again', async () => {
    const { limiter, report, series, stop } = reported({ limits: '9/min' })
    expect(() => report(limiter)).toThrow('limiter: is reported here already')
    await limiter.consume('a')
    stop()
    await limiter.consume('a')
    expect(await series('store_up')).toEqual({})

    report(limiter)
    stop()
    await limiter.consume('a')
    expect(await series('decisions_total')).toEqual({ 'limiter=default outcome=allowed': 2 })
    expect(await series('store_up')).toEqual({ 'limiter=default': 1 })
  })

  it('covers the limiters beneath it, and puts no caller or URL in a label', async () => {
    const { limiter, samples, series } = reported({
      identify: { apiKey: { lookup: (key) => ({ id: `secret-${key}`, org: 'secret-org' }) } },
      routes: { 'GET /users/:id': '1/min' },
    })
    const app = express().use(rateLimit(limiter))
    app.post('/files/:name', rateLimit('1/hour'))
    for (const id of [1, 2]) {
      await request(app).get(`/users/secret-${id}?secret`).set('x-api-key', 'secret')
      await request(app).post(`/files/secret-${id}`)
    }
    expect(await series('refusals_total')).toEqual({
      'limit=GET /users/:id:min limiter=default outcome=limited': 1,
      'limit=hour limiter=default outcome=limited': 1,
    })
    // A request to /files is a decision of each layer.
    expect(await series('decisions_total')).toMatchObject({ 'limiter=default outcome=allowed': 4 })
    expect(JSON.stringify(await samples())).not.toMatch(/secret|127\.0/)
  })

  it('keeps 30 tiers apart, and loses no count beyond them', async () => {
    const { limiter, series } = reported({ limits: '0/min' })
    for (let i = 0; i < 200; i++) await limiter.consume({ id: `user-${i}`, tier: `tier-${i % 100}` })
    const refusals = await series('refusals_total')
    expect(Object.values(refusals)).toEqual([...Array(30).fill(2), 140])
    expect(Object.keys(refusals).at(-1)).toContain('tier=(other)')
  })

  it('keeps 500 limits apart, however often the config changes', async () => {
    const { limiter, series } = reported({})
    for (let i = 0; i < 510; i++) {
      limiter.update({ name: `limit-${i}`, rate: '0/min' })
      await limiter.consume('a')
    }
    const refusals = await series('refusals_total')
    expect(Object.values(refusals)).toEqual([...Array(500).fill(1), 10])
    expect(Object.keys(refusals).at(-1)).toContain('limit=(other)')
  })
})
