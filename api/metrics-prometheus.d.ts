declare function prometheus<Request>(limiter: Limiter<Request>, options?: PrometheusOptions): () => void;
export { PrometheusOptions, prometheus };
import { Limiter } from "@headgate/core";
import { Registry, RegistryContentType } from "prom-client";
interface PrometheusOptions {
  registry?: AnyRegistry | undefined;
  name?: string | undefined;
}
type AnyRegistry = Registry<RegistryContentType>;
