import Fastify from 'fastify'
import { rateLimit } from 'headgate/fastify'

const app = Fastify()
await app.register(rateLimit, { limits: ['5/min', '1000/day'] })

app.get('/hello', async (request) => ({ limits: request.rateLimit.limits }))
app.post('/export', { config: { rateLimit: '2/hour' } }, async () => ({ exported: true }))
app.get('/health', { config: { rateLimit: false } }, async () => 'ok')

const url = await app.listen({ port: Number(process.env.PORT || 3000), host: '127.0.0.1' })
console.log(`Try: curl -i ${url}/hello`)
