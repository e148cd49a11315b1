// The transport to this user's daemon: HTTP over its Unix socket. It needs Node, so client.ts imports it lazily.

import { execFile } from "node:child_process";
import { openSync } from "node:fs";
import { request as sendRequest, type IncomingMessage } from "node:http";
import { basename, dirname } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";

import { createInputError } from "./error.js";

interface Endpoint {
  socket: string;
  token: string;
}

/** The longest path that fits in sun_path on every system. */
const maxSocketPathBytes = 103;
const directoryDescriptors = new Map<string, number>();
let cachedEndpoint: Promise<Endpoint> | undefined;

/** Runs `belay endpoint`, which starts the daemon if necessary. */
async function findEndpoint(): Promise<Endpoint> {
  if (process.platform === "win32") {
    throw createInputError("UNSUPPORTED", "Node cannot connect to the daemon's socket on Windows", "Run `belay serve`, and pass server and token.");
  }
  const { stdout } = await promisify(execFile)("belay", ["endpoint"]).catch((error: Error) => {
    throw createInputError("INVALID_CONFIG", `cannot start the daemon: ${error.message}`, "Put belay on PATH, or pass server and token.");
  });
  const endpoint = JSON.parse(stdout) as Endpoint;
  if (Buffer.byteLength(endpoint.socket) > maxSocketPathBytes) {
    const directory = dirname(endpoint.socket);
    if (!directoryDescriptors.has(directory)) directoryDescriptors.set(directory, openSync(directory, "r"));
    endpoint.socket = `/proc/self/fd/${directoryDescriptors.get(directory)}/${basename(endpoint.socket)}`;
  }
  return endpoint;
}

/** Sends a request as fetch would. After a failure, the next request finds or starts the daemon again. */
export async function fetchLocal(url: URL, init: { method: string; headers: Headers; body?: Blob; signal?: AbortSignal }): Promise<Response> {
  try {
    const { socket, token } = await (cachedEndpoint ??= findEndpoint());
    const headers = { ...Object.fromEntries(init.headers), authorization: `Bearer ${token}`, "content-length": init.body?.size ?? 0 };
    const request = sendRequest({ socketPath: socket, path: url.pathname + url.search, method: init.method, headers, signal: init.signal });
    const { promise, resolve, reject } = Promise.withResolvers<IncomingMessage>();
    request.on("response", resolve).on("error", reject);
    pipeline(init.body?.stream() ?? [], request).catch(reject);
    const response = await promise;
    return new Response(Readable.toWeb(response) as ReadableStream<Uint8Array>, { status: response.statusCode });
  } catch (error) {
    cachedEndpoint = undefined;
    throw error;
  }
}
