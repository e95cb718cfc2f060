declare function openTelemetry<Request>(limiter: Limiter<Request>, options?: OpenTelemetryOptions): () => void;
export { OpenTelemetryOptions, openTelemetry };
import { Limiter } from "@headgate/core";
import { Meter } from "@opentelemetry/api";
interface OpenTelemetryOptions {
  meter?: Meter | undefined;
  name?: string | undefined;
}
