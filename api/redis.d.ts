import { Duration, Store } from "@headgate/core";


interface RedisClient {
  readonly status: string;
  readonly isCluster: boolean;
}
interface CommonOptions {
  prefix?: string | undefined;
  timeout?: Duration | undefined;
  clock?: (() => number) | undefined;
}
type RedisStoreOptions = CommonOptions & ({client: RedisClient;
  url?: undefined;
} | {url: string | undefined;
  client?: undefined;
});
declare function redisStore(options: RedisStoreOptions): Store;
export { RedisClient, RedisStoreOptions, redisStore };