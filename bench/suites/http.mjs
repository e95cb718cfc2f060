import { compare } from '../lib/arena.mjs'
import { median, ratio, table } from '../lib/report.mjs'

const USUAL = { Express: 'express-rate-limit', Fastify: '@fastify/rate-limit', Koa: 'koa-ratelimit' }

/** Microseconds of CPU per request beyond the bare app's, round by round. */
async function added(names, options, heats) {
  const entrants = ['bare', ...names].map((name) => [name, name, options])
  const { bare, ...others } = await compare('http', entrants, { rounds: 5, heats })
  const beyond = (samples) => samples.map((us, round) => us - bare[round])
  return { bare, ...Object.fromEntries(names.map((name) => [name, beyond(others[name])])) }
}

const us = (samples) => (samples ? median(samples).toFixed(1) : '')

export async function run() {
  const rows = []
  for (const [framework, usual] of Object.entries(USUAL)) {
    const names = ['floor', 'Headgate', 'usual', ...(framework === 'Koa' ? [] : ['hitlimit'])]
    const cost = await added(names, { framework }, 3)
    const cells = [us(cost.bare), us(cost.floor), us(cost.Headgate), `${us(cost.usual)} (${usual})`, us(cost.hitlimit)]
    rows.push([framework, ...cells, ratio(cost.Headgate, cost.usual)])
  }
  const headings = ['', 'Bare app', '+ floor', '+ Headgate', '+ usual limiter', '+ hitlimit', 'Against the usual']
  table('CPU per HTTP request, µs', headings, rows)

  const variants = []
  for (const [label, options, names] of [
    ['cached API key', { credential: 'apiKey' }, ['Headgate']],
    ['cached JWT', { credential: 'jwt' }, ['Headgate']],
    ['refusing a flood from one caller', { flood: true }, ['Headgate', 'usual', 'hitlimit']],
  ]) {
    const cost = await added(names, { framework: 'Fastify', ...options }, 1)
    variants.push([label, us(cost.Headgate), us(cost.usual), us(cost.hitlimit)])
  }
  table('CPU added in Fastify, µs', ['', 'Headgate', USUAL.Fastify, 'hitlimit'], variants)
}
