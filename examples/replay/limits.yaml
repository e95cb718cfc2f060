# yaml-language-server: $schema=../../packages/core/schema.json
name: shop
limits:
  - 60/min
  - { name: trial, rate: 300/hour, algorithm: sliding-log, shadow: true }
routes:
  POST /login:
    name: login
    rate: 5/15min
    algorithm: sliding-log
    by: ip
    count: failures
    penalty: { block: 5min }
  GET /search: { cost: 5 }
  POST /export: { name: export, rate: 3/hour }
  GET /health: false
