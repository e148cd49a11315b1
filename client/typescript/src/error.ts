import type { Code, Failure } from "./generated.js";

export interface BelayError extends Failure {
  code: Code;
  /** With UNAVAILABLE, the id with which the call can safely be retried. */
  call_id?: string;
}

/** A call that failed, with the fields of the outcome's `error`. */
export class BelayError extends Error {
  constructor(failure: Failure) {
    super(failure.message);
    Object.assign(this, failure, { name: "BelayError" });
  }
}

/** The JSON form of a Connect error. */
export interface Status {
  code?: string;
  message?: string;
  details?: { type: string; debug?: Failure }[];
}

export function createInputError(code: Code, message: string, next_action: string): BelayError {
  return new BelayError({ code, message, effect: "none", retry: "after-input-change", next_action });
}

/** Extracts the belay error from `status`, or builds one from a proxy's or the transport's response. */
export function errorFromStatus(status: Status, httpStatus = 200): BelayError {
  const detail = status.details?.find(({ type }) => type === "belay.v1.Error")?.debug;
  if (detail) return new BelayError(detail);
  const unavailable = status.code === "unavailable" || [502, 503, 504].includes(httpStatus);
  return new BelayError({
    code: unavailable ? "UNAVAILABLE" : httpStatus === 404 || status.code === "unimplemented" ? "UNSUPPORTED" : "INTERNAL",
    message: status.message ?? `the server responded with HTTP ${httpStatus}`,
    effect: httpStatus >= 300 && httpStatus < 500 ? "none" : "unknown",
    retry: unavailable ? "transient" : "never",
    next_action: "Check the server's URL, and any proxy in between.",
  });
}
