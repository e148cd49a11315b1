// Calls belay over HTTP, using the Connect protocol with JSON. A mutating call gets a call id before it is
// first sent, and is retried with that id if the connection breaks, so it takes effect once.

import { BelayError, errorFromStatus, createInputError, type Status } from "./error.js";
import { encodeFrame, decodeFrames } from "./frames.js";
import { maxRequestBytes, Operations, protocol, type Failure, type Resend, type UploadFileRequest, type UploadFileResponse } from "./generated.js";

export { BelayError };
export type * from "./generated.js";

export interface Options {
  /** The URL of `belay serve`; http://127.0.0.1:50051 by default. With neither this nor a token, the client uses this user's daemon, and starts it on demand. */
  server?: string;
  /** The owner's token, from `belay token`, or a paired client's token. */
  token?: string;
  /** The id of a workspace, or the absolute path of its root. */
  workspace?: string;
  /** Names the conversation that the calls belong to. */
  session?: string;
  /** Additional headers for every call, such as belay-tier. */
  headers?: Record<string, string>;
  /** How long a call is retried while the daemon is unavailable; 15,000 by default. */
  retryTimeoutMs?: number;
  /** Replaces the global fetch, for example to configure TLS or a proxy. */
  fetch?: typeof fetch;
}

export interface CallOptions {
  signal?: AbortSignal;
  /** Additional headers for this call, such as belay-turn. */
  headers?: Record<string, string>;
}

/** A Client has a method for each rpc. Each throws a {@link BelayError}, or the reason of an aborted signal. */
export class Client extends Operations {
  readonly #options: Options;
  readonly #server: URL;

  constructor(options: Options = {}) {
    super();
    this.#options = options;
    const { server = "http://127.0.0.1:50051" } = options;
    if (!/^https?:\/\//i.test(server) || !URL.canParse(server)) {
      throw createInputError("INVALID_ARGUMENT", `the server "${server}" is not a URL such as https://host:50051`, "Give its scheme, host and port.");
    }
    this.#server = new URL(server.replace(/\/?$/, "/"));
    if (this.#server.protocol !== "https:" && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(this.#server.hostname)) {
      throw createInputError("INVALID_ARGUMENT", `a token is not sent to ${this.#server.host} without TLS`, "Use an https URL.");
    }
  }

  /** Returns a client for another workspace. */
  in(workspace: string): Client {
    return new Client({ ...this.#options, workspace });
  }

  /** Creates or replaces a file with `content`. A Blob from `fs.openAsBlob` is streamed in constant memory. */
  upload(request: Omit<UploadFileRequest, "size" | "data">, content: string | Uint8Array | Blob, options: CallOptions = {}): Promise<UploadFileResponse> {
    const body = content instanceof Blob ? content : new Blob([content as string | Uint8Array<ArrayBuffer>]);
    return this.#sendWithRetries("by-id", request, options, async (encoded) => {
      const query = new URLSearchParams(JSON.parse(new TextDecoder().decode(encoded)));
      const response = await this.#send("PUT", `files?${query}`, "application/octet-stream", body, options);
      return ((await response.json()) as { data: UploadFileResponse }).data;
    });
  }

  /** Streams the bytes of a file. The stream fails if the file changes meanwhile. */
  download(path: string, options: CallOptions = {}): Promise<ReadableStream<Uint8Array<ArrayBuffer>>> {
    return this.#sendWithRetries("freely", {}, options, async () => {
      const response = await this.#send("GET", `files?${new URLSearchParams({ path })}`, "application/octet-stream", undefined, options);
      return response.body!;
    });
  }

  protected unary<Reply>(rpc: string, resend: Resend, request: object, options: CallOptions = {}): Promise<Reply> {
    return this.#sendWithRetries(resend, request, options, async (body) => {
      const response = await this.#post(rpc, "application/json", body, options);
      return (await response.json()) as Reply;
    });
  }

  // A stream is retried only until its first message. After that, only the caller knows where to resume.
  protected async *stream<Reply>(rpc: string, resend: Resend, request: object, options: CallOptions = {}): AsyncGenerator<Reply, void> {
    const { first, rest } = await this.#sendWithRetries(resend, request, options, async (body) => {
      const rest = decodeFrames<Reply>(await this.#post(rpc, "application/connect+json", encodeFrame(body), options));
      return { first: await rest.next(), rest };
    });
    try {
      if (!first.done) yield first.value;
      yield* rest;
    } catch (error) {
      options.signal?.throwIfAborted();
      throw error instanceof BelayError ? error : createUnavailableError(error, "unknown");
    } finally {
      await rest.return();
    }
  }

  async #sendWithRetries<T>(resend: Resend, request: { call_id?: string }, { signal, headers }: CallOptions, attempt: (body: Uint8Array<ArrayBuffer>) => Promise<T>): Promise<T> {
    // Set the call id on a copy. Otherwise a request that the caller sends twice would be deduplicated.
    const id = resend === "by-id" ? request.call_id || crypto.randomUUID() : undefined;
    const body = new TextEncoder().encode(JSON.stringify({ ...request, call_id: id ?? request.call_id }));
    if (body.length > maxRequestBytes) {
      throw createInputError("QUOTA_EXCEEDED", `the request is larger than the limit of ${maxRequestBytes >> 20} MiB`, "Split the work into smaller calls.");
    }
    this.#buildHeaders(headers); // throws on an invalid header, which must not be retried
    let deadline: number | undefined;
    let mayHaveRun = false;
    for (let backoffMs = 5; ; backoffMs = Math.min(2 * backoffMs, 500)) {
      try {
        return await attempt(body);
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof BelayError && error.code !== "UNAVAILABLE") throw error;
        const cause = String((error as { cause?: { code?: string } }).cause?.code ?? (error as { code?: string }).code);
        const untrusted = /CERT|TLS|SSL|VERIFY/.test(cause);
        mayHaveRun ||= resend !== "freely" && !untrusted && cause !== "ECONNREFUSED" && cause !== "ENOENT";
        deadline ??= Date.now() + (this.#options.retryTimeoutMs ?? 15_000);
        if (untrusted || (mayHaveRun && resend === "never") || Date.now() + backoffMs > deadline) throw createUnavailableError(error, mayHaveRun ? "unknown" : "none", id);
        await new Promise((resolve) => setTimeout(resolve, backoffMs));
      }
    }
  }

  #buildHeaders(callHeaders?: Record<string, string>): Headers {
    const { token, workspace = "", session = "", headers } = this.#options;
    // fetch sends one byte for each character of a header, and the daemon reads UTF-8.
    const utf8 = String.fromCharCode(...new TextEncoder().encode(session));
    const context = { "belay-protocol": `${protocol}`, "belay-workspace": encodeURIComponent(workspace), "belay-session": utf8 };
    return new Headers({ authorization: `Bearer ${token}`, ...context, ...headers, ...callHeaders });
  }

  #post(rpc: string, type: string, body: Uint8Array<ArrayBuffer>, options: CallOptions): Promise<Response> {
    return this.#send("POST", `belay.v1.Executor/${rpc}`, type, new Blob([body]), options);
  }

  async #send(method: string, path: string, type: string, body: Blob | undefined, options: CallOptions): Promise<Response> {
    const headers = this.#buildHeaders(options.headers);
    headers.set("content-type", type);
    const isLocal = this.#options.server === undefined && this.#options.token === undefined;
    const send = this.#options.fetch ?? (isLocal ? (await import("./local.js")).fetchLocal : fetch);
    const init = { method, headers, body, signal: options.signal, redirect: "manual" as const };
    const response = await send(new URL(path, this.#server), init);
    if (response.ok) return response;
    const status = (await response.json().catch(() => ({}))) as Status & { error?: Failure };
    throw status.error?.code ? new BelayError(status.error) : errorFromStatus(status, response.status);
  }
}

function createUnavailableError(error: unknown, effect: string, id?: string): BelayError {
  const { message, cause } = error as Error;
  const next_action = id && effect === "unknown" ? `Call again with call_id ${id}, which takes effect at most once.` : "Check that `belay serve` is running, and can be reached.";
  const failure = { code: "UNAVAILABLE", message: `no response from the daemon: ${(cause as Error | undefined)?.message || message}`, effect, retry: "transient", next_action };
  return Object.assign(new BelayError(failure), { call_id: id, cause: error });
}
