// The package's own types exist only once it is built, so the sources stand in for them.
declare module '@headgate/redis' {
  export const redisStore: typeof import('../../redis/src/index.ts').redisStore
}
