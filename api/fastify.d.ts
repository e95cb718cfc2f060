declare const rateLimit: FastifyPluginAsync<RateLimitOptions>;
declare module "fastify" {
  interface FastifyInstance {
    limiter: Limiter<FastifyRequest>;
  }
  interface FastifyRequest {
    rateLimit: Decision;
  }
  interface FastifyContextConfig {
    rateLimit?: Rule<FastifyRequest> | undefined;
  }
}
export { type RateLimitOptions, rateLimit as default, rateLimit };
import { Config, Decision, Limit, Limiter, Rule } from "@headgate/core";
import { FastifyPluginAsync, FastifyRequest as FastifyRequest$1 } from "fastify";
type RateLimitOptions = (Config<FastifyRequest$1> | Exclude<Limit<FastifyRequest$1>, string> | {
  limiter: Limiter<FastifyRequest$1>;
}) & {hook?: "onRequest" | "preParsing" | "preValidation" | "preHandler" | undefined;
};
