import { createServer } from 'node:http'
import { createLimiter } from '@headgate/core'
import { RateLimit, rateLimit } from '@headgate/koa'
import Router from '@koa/router'
import { transformSync } from 'esbuild'
import { describe, expect, test } from 'vitest'
import { key, listen, remaining, times } from './client.ts'
import { koas } from './frameworks.ts'

/** Compiles a class as an app with `experimentalDecorators` would. */
function legacy(source: string) {
  const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } }
  return new Function('RateLimit', `${transformSync(source, { loader: 'ts', tsconfigRaw }).code}; return Reports`)(
    RateLimit,
  )
}

const classes = {
  'a standard method decorator': () =>
    class {
      title = 'report'
      @RateLimit('2/hour') async create(ctx, suffix) {
        ctx.status = 201
        return this.title + suffix
      }
    },
  'a standard field decorator': () =>
    class {
      title = 'report'
      @RateLimit('2/hour') create = async (ctx, suffix) => {
        ctx.status = 201
        return this.title + suffix
      }
    },
  'a legacy decorator': () =>
    legacy(`class Reports {
      title = 'report'
      @RateLimit('2/hour') async create(ctx, suffix) {
        ctx.status = 201
        return this.title + suffix
      }
    }`),
}

describe.each(koas)('$name', ({ Koa }) => {
  const served = (...middleware) =>
    listen(createServer(middleware.reduce((app, each) => app.use(each), new Koa()).callback()))

  test.each(Object.keys(classes))(
    'as %s, it keeps this, arguments and result, with one budget a class',
    async (kind) => {
      const Reports = classes[kind]()
      const results = []
      const app = await served(async (ctx) => results.push(await new Reports().create(ctx, '!')))
      const responses = await app.sendAll(times(3, '/'))
      expect(responses.map(({ status }) => status)).toEqual([201, 201, 429])
      expect(responses[2].body.error).toBe('rate_limit_exceeded')
      expect(results).toEqual(['report!', 'report!', undefined])
    },
  )

  test('decorators stack beneath the app’s limiter, and take a rule or a limiter', async () => {
    class Reports {
      @RateLimit({ limits: '10/hour', cost: 4 })
      @RateLimit(createLimiter('9/day'))
      create(ctx) {
        ctx.body = ctx.state.rateLimit.limits.map(({ name, remaining }) => `${name} ${remaining}`)
      }
    }
    const outer = rateLimit({ limits: '5/hour', identify: { apiKey: { lookup: (id) => id } } })
    const app = await served(outer, new Router().get('/', new Reports().create).routes())
    const responses = await app.sendAll(['a', 'a', 'a', 'b'].map(key))
    expect(responses[0].body).toEqual(['hour 4', 'hour-2 6', 'day 8'])
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 429, 200])
    expect(await outer.limiter.usage('a')).toMatchObject([{ remaining: 3 }])
  })

  test('a decorated method that throws keeps the headers', async () => {
    class Reports {
      @RateLimit('2/hour') create(ctx) {
        ctx.throw(400)
      }
    }
    const response = await (await served(new Reports().create)).send()
    expect([response.status, remaining(response)]).toEqual([400, '1'])
  })
})

describe('misuse is named', () => {
  test('on anything but a method', () => {
    expect(
      () =>
        @RateLimit('1/min')
        class {},
    ).toThrow(/decorates methods/)
    expect(() => legacy(`class Reports { @RateLimit('1/min') create = () => {} }`)).toThrow(/decorates methods/)
  })

  test('with a rule that would drop limits already charged', () => {
    expect(() => RateLimit(false)).toThrow(/under "routes"/)
    expect(() => RateLimit({ limits: '1/min', inherit: false })).toThrow(/under "routes"/)
  })

  test('on a method that is not given the context', async () => {
    const Reports = classes['a standard method decorator']()
    await expect(new Reports().create('an id')).rejects.toThrow(/needs Koa's context/)
  })
})
