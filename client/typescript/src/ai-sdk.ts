// The sandbox session of the Vercel AI SDK: pass it to generateText as experimental_sandbox.

import { createWriteStream, openAsBlob } from "node:fs";
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";

import type { Experimental_SandboxSession as Session } from "ai";

import { encodePatchPath, formatNotes, nullIfMissing, Sandbox } from "./sandbox.js";

type OptionsOf<Method extends Exclude<keyof Session, "description">> = Parameters<Session[Method]>[0];
type Process = Awaited<ReturnType<Session["spawn"]>> & { stdin: WritableStream<Uint8Array> };

export class BelaySandbox extends Sandbox implements Session {
  readonly description = `A sandbox whose working directory is ${this.root}. Commands can write only there and in $TMPDIR.`;

  readFile: Session["readFile"] = ({ path, abortSignal }) => nullIfMissing(this.client.download(path, { signal: abortSignal }));

  readBinaryFile: Session["readBinaryFile"] = ({ path, abortSignal }) => nullIfMissing(this.readBytes(path, abortSignal));

  readTextFile: Session["readTextFile"] = async ({ encoding, startLine = 1, endLine, path, abortSignal }) => {
    const bytes = await nullIfMissing(this.readMasked(path, abortSignal));
    if (bytes === null) return null;
    const text = new TextDecoder(encoding).decode(bytes);
    if (startLine === 1 && endLine === undefined) return text;
    return text.split(/(?<=\n)/).slice(startLine - 1, endLine).join("").replace(/\r?\n$/, "");
  };

  // An upload needs its size first, and is resent if the connection breaks, so the stream goes to a temporary file.
  writeFile: Session["writeFile"] = async ({ path, content, abortSignal }) => {
    await using spoolDir = await mkdtempDisposable(join(tmpdir(), "belay-upload-"));
    const spoolPath = join(spoolDir.path, "content");
    await pipeline(content, createWriteStream(spoolPath), { signal: abortSignal });
    await this.client.upload({ path }, await openAsBlob(spoolPath), { signal: abortSignal });
  };

  writeBinaryFile: Session["writeBinaryFile"] = async ({ path, content, abortSignal }) => {
    await this.client.upload({ path }, content, { signal: abortSignal });
  };

  writeTextFile: Session["writeTextFile"] = ({ content, encoding, ...options }) =>
    this.writeBinaryFile({ ...options, content: Buffer.from(content, encoding as BufferEncoding | undefined) });

  stat: Session["stat"] = async ({ path, abortSignal }) => {
    const { exists, kind, bytes } = await this.client.statFile({ path }, { signal: abortSignal });
    if (!exists || kind === "symlink") return null;
    return { type: kind === "file" || kind === "directory" ? kind : "other", size: bytes };
  };

  listDirectory: Session["listDirectory"] = async ({ path, abortSignal }) => {
    const entries = await nullIfMissing(this.listEntries(path, abortSignal));
    return entries && entries.map(({ path, kind }) => ({ name: basename(path), type: kind === "file" || kind === "directory" || kind === "symlink" ? kind : "other" }));
  };

  deleteFile: Session["deleteFile"] = async ({ path, abortSignal }) => {
    // A patch removes a file or a link of its own, and rejects a directory.
    const patch = `*** Begin Patch\n*** Delete File: ${encodePatchPath(path)}\n*** End Patch\n`;
    return (await nullIfMissing(this.client.patchFile({ patch }, { signal: abortSignal }))) !== null;
  };

  run: Session["run"] = async ({ maxOutputLength, ...options }) => {
    const { stdout, stderr, wait } = await this.#start(options);
    const [out, err, { exitCode }] = await Promise.all([readText(stdout, maxOutputLength), readText(stderr, maxOutputLength), wait()]);
    const lengths = maxOutputLength === undefined ? {} : { stdoutLength: out.length, stderrLength: err.length };
    return { exitCode, stdout: out.text, stderr: err.text, ...lengths };
  };

  spawn = (async (options: OptionsOf<"spawn">) => {
    const { stdin, ...process } = await this.#start(options);
    return options.stdin ? { ...process, stdin } : process;
  }) as Session["spawn"];

  async #start({ command, workingDirectory, env, abortSignal, stdin }: OptionsOf<"spawn">): Promise<Process> {
    const run = this.buildCommand({ command, cwd: workingDirectory, env, open_stdin: stdin });
    const messages = this.client.streamCommand({ run }, { signal: abortSignal });
    const { job_id } = (await messages.next()).value!;
    const [stdout, stderr] = [new OutputStream(), new OutputStream()];
    let running = true;
    const exit = (async () => {
      try {
        for await (const { stream, data, report } of messages) {
          (stream === "stdout" ? stdout : stderr).write(report ? Buffer.from(formatNotes(report)) : Buffer.from(data, "base64"));
          if (report) return { exitCode: report.exit_code! };
        }
        throw new Error(`job ${job_id} ended without a report`);
      } finally {
        running = false;
        stdout.close();
        stderr.close();
      }
    })();
    exit.catch(() => {}); // the caller need not call wait
    const sendInput = async (input: { data?: string; eof?: boolean }) => void (await this.client.controlJob({ action: "input", job_id, quiet: true, ...input }));
    return {
      stdout: stdout.readable,
      stderr: stderr.readable,
      stdin: new WritableStream({ write: (bytes) => sendInput({ data: Buffer.from(bytes).toString("base64") }), close: () => sendInput({ eof: true }) }),
      wait: () => exit,
      kill: async () => void (running && (await nullIfMissing(this.client.controlJob({ action: "kill", job_id, quiet: true })))),
    };
  }
}

/** Buffers one stream of a process, so that an unread one does not block the other. */
class OutputStream {
  #controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  readonly readable = new ReadableStream<Uint8Array>({
    start: (controller) => void (this.#controller = controller),
    cancel: () => void (this.#controller = undefined),
  });

  write(bytes: Uint8Array): void {
    if (bytes.length > 0) this.#controller?.enqueue(bytes);
  }

  close(): void {
    this.#controller?.close();
  }
}

/** Returns the first `limit` UTF-16 code units of `stream`, and its full length. */
async function readText(stream: ReadableStream<Uint8Array>, limit = Infinity): Promise<{ text: string; length: number }> {
  const result = { text: "", length: 0 };
  for await (const chunk of (stream as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream("utf-8", { ignoreBOM: true }))) {
    result.text += chunk.slice(0, limit - result.text.length);
    result.length += chunk.length;
  }
  return result;
}
