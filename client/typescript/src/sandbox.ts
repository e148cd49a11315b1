// What the framework adapters share: one session in one workspace, with checkpoints.

import { resolve } from "node:path";

import { BelayError, Client, type Options } from "./client.js";
import type { Entry, JobReport, RunCommandRequest, UndoReport } from "./generated.js";

/** The base class of every adapter. By default it uses the local daemon, the working directory and a new session. */
export class Sandbox {
  /** The underlying client, for every other operation. */
  readonly client: Client;
  readonly id: string;
  /** The absolute path of the workspace's root. */
  readonly root: string;
  readonly #environment: string[] | undefined;
  #lastCheckpoint: string | undefined;

  /** `options.workspace` is the path of the root, not an id. */
  constructor(options: Options = {}) {
    const isLocal = options.server === undefined && options.token === undefined;
    this.id = options.session ?? crypto.randomUUID();
    this.root = resolve(options.workspace ?? ".");
    this.client = new Client({ ...options, workspace: this.root, session: this.id });
    // Commands start from this process's variables. The daemon filters out those that contain secrets.
    if (isLocal) this.#environment = Object.entries(process.env).map(([name, value]) => Buffer.from(`${name}=${value}`).toString("base64"));
  }

  /** Marks this point in the session's history, and returns the checkpoint's id. */
  async checkpoint(label?: string): Promise<string> {
    this.#lastCheckpoint = (await this.client.createCheckpoint({ label })).call_id;
    return this.#lastCheckpoint;
  }

  /** Undoes this session's changes since a checkpoint, by default this object's last. It resolves to null if there are none. */
  async rewind(checkpoint = this.#lastCheckpoint): Promise<UndoReport | null> {
    if (checkpoint === undefined) throw new Error("there is no checkpoint to rewind to; call checkpoint first, or pass an id");
    const report = await this.client.revertCall({ rewind: true, since: checkpoint }).catch((error: unknown) => {
      // NO_HISTORY also means an unknown id, which must not pass for success.
      if (error instanceof BelayError && error.code === "NO_HISTORY" && checkpoint === this.#lastCheckpoint) return null;
      throw error;
    });
    return report?.undone.length ? report : null;
  }

  /** Adds the environment to a command's request. */
  buildCommand(request: RunCommandRequest): RunCommandRequest {
    return { environment: this.#environment, ...request };
  }

  /** Runs a command, and returns its report with the output cleaned and limited for a model. */
  runCommand(request: RunCommandRequest, signal?: AbortSignal): Promise<JobReport> {
    return this.client.runCommand(this.buildCommand(request), { signal });
  }

  /** Returns all entries of a directory, to the given depth. */
  async listEntries(path: string, signal?: AbortSignal, depth = 1): Promise<Entry[]> {
    const entries: Entry[] = [];
    for (;;) {
      const page = await this.client.browseProject({ path, depth, offset: entries.length, limit: 10_000 }, { signal });
      entries.push(...page.entries);
      if (!page.continuation) return entries;
    }
  }

  /** Returns the exact bytes of a file. */
  async readBytes(path: string, signal?: AbortSignal): Promise<Uint8Array<ArrayBuffer>> {
    return new Response(await this.client.download(path, { signal })).bytes();
  }

  /** Returns the bytes of a file for a model: the secrets that belay knows are masked. */
  async readMasked(path: string, signal?: AbortSignal): Promise<Uint8Array<ArrayBuffer>> {
    return new Response(await this.client.download(path, { signal, headers: { "belay-mask": "1" } })).bytes();
  }
}

/** Returns a line for each thing that belay did to a command, which its own output does not explain. */
export function formatNotes(report: JobReport): string {
  const notes = report.blocked.map(({ access, target, rule, next_action }) => `sandbox blocked ${access} ${target}: ${rule}. ${next_action}`);
  if (report.stopped) notes.push(`stopped: ${report.stopped}`);
  if (report.leftovers_stopped) notes.push("processes that outlived the command were stopped");
  if (report.shell_error) notes.push(`the shell's state is unchanged: ${report.shell_error}`);
  return notes.map((note) => `[${note}]\n`).join("");
}

/** Returns the text of a BelayError for a model, and throws any other error. */
export function formatError(error: unknown): string {
  if (!(error instanceof BelayError)) throw error;
  return `${error.code}: ${error.message}\nNext: ${error.next_action}`;
}

/** Resolves to null if `call` fails because its path does not exist. */
export function nullIfMissing<T>(call: Promise<T>): Promise<T | null> {
  return call.catch((error: unknown) => {
    if (error instanceof BelayError && error.code === "NOT_FOUND") return null;
    throw error;
  });
}

/** Returns `path` for a header line of a patch, quoted if it has a control character or edge spaces. */
export function encodePatchPath(path: string): string {
  if (!/[\x00-\x1f]|^\s|\s$/.test(path)) return path;
  return `"${path.replace(/[\x00-\x20"\\]/g, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`)}"`;
}
