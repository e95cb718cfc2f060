import { Limiter } from "@headgate/core";
import { Registry, RegistryContentType } from "prom-client";

type AnyRegistry = Registry<RegistryContentType>;
interface PrometheusOptions {
  registry?: AnyRegistry | undefined;
  name?: string | undefined;
}
declare function prometheus<Request>(limiter: Limiter<Request>, options?: PrometheusOptions): () => void;
export { PrometheusOptions, prometheus };