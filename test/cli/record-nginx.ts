// Records fixtures/nginx-*.log from a real nginx: npx tsx test/cli/record-nginx.ts
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { type AddressInfo, connect, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { send, TRAFFIC } from './traffic.ts'

const probe = createServer().listen(0, '127.0.0.1')
await once(probe, 'listening')
const { port } = probe.address() as AddressInfo
await once(probe.close(), 'close')

const folder = mkdtempSync(join(tmpdir(), 'headgate-'))
const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`)
writeFileSync(
  join(folder, 'nginx.conf'),
  `daemon off; master_process off; pid nginx.pid; events {}
  http {
    ${temporaryPaths.join(' ')}
    log_format json escape=json
      '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr","request":"$request","status":"$status"}';
    access_log combined.log combined;
    access_log json.log json;
    server {
      listen 127.0.0.1:${port};
      location ~* ^/login { if ($http_x_password != right) { return 401; } return 200; }
      location / { return 200; }
    }
  }`,
)
const nginx = spawn('nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], { stdio: 'inherit' })
try {
  await sleep(500)
  for (const request of TRAFFIC) {
    await send(port, request)
    await sleep(150)
  }
  // What a browser sends when it tries HTTPS on this port.
  await once(connect(port, '127.0.0.1').end('\x16\x03\x01\x02\x00\x01').resume(), 'close')
} finally {
  nginx.kill('SIGQUIT')
  await once(nginx, 'exit')
}
for (const log of ['combined.log', 'json.log']) {
  copyFileSync(join(folder, log), new URL(`fixtures/nginx-${log}`, import.meta.url))
}
rmSync(folder, { recursive: true })
