// The sandbox backend of deepagents. Its grep and glob use belay's index.

import { isUtf8 } from "node:buffer";
import { resolve } from "node:path";

import type { FileInfo, FileOperationError, GrepMatch, SandboxBackendProtocolV2 as Backend } from "deepagents";

import { BelayError } from "./client.js";
import type { Entry } from "./generated.js";
import { formatError, formatNotes, Sandbox } from "./sandbox.js";

const maxRows = 10_000;

export class BelayBackend extends Sandbox implements Backend {
  readonly supportsGrepIgnoreCase = true;

  execute: Backend["execute"] = async (command) => {
    try {
      const report = await this.runCommand({ command, merge_stderr: true });
      return { output: report.stdout + formatNotes(report), exitCode: report.exit_code ?? null, truncated: report.omitted.length > 0 };
    } catch (error) {
      return { output: formatError(error), exitCode: null, truncated: false };
    }
  };

  ls: Backend["ls"] = (path) => catchError(async () => ({ files: (await this.listEntries(mapPath(path))).map((entry) => this.#formatEntry(entry)) }));

  glob: Backend["glob"] = (pattern, path) =>
    catchError(async () => {
      const { entries, coverage } = await this.client.glob({ pattern: [pattern], path: mapPath(path), details: true, limit: maxRows });
      return { files: entries.map((entry) => this.#formatEntry(entry)), truncated: Boolean(coverage?.truncated_by) };
    });

  grep: Backend["grep"] = (pattern, path, glob, maxCount, options) =>
    catchError(async () => {
      const limit = Math.min(maxCount || maxRows, maxRows);
      const found = await this.client.grep({ pattern, literal: true, path: mapPath(path), glob: glob ? [glob] : [], ignore_case: options?.ignoreCase, limit });
      const matches = found.matches.map((match): GrepMatch => ({ path: resolve(this.root, match.path), line: match.line!, text: match.text! }));
      return { matches, truncated: Boolean(found.coverage?.truncated_by) };
    });

  read: Backend["read"] = (filePath, offset = 0, limit = 500) =>
    catchError(async () => {
      const path = mapPath(filePath);
      if (/\.(png|jpe?g|gif|webp|bmp)$/i.test(path)) {
        const { image, mime_type } = await this.client.viewImage({ path });
        return { content: Buffer.from(image, "base64"), mimeType: mime_type };
      }
      const page = await this.client.readFile({ path, offset: offset + 1, limit: Math.min(limit, maxRows) });
      const range = page.lines > 0 ? { startLine: page.offset, endLine: page.offset + page.lines - 1 } : {};
      return { content: page.text, mimeType: "text/plain", totalLines: page.total_lines, nextOffset: page.next_offset > 0 ? page.next_offset - 1 : undefined, ...range };
    });

  readRaw: Backend["readRaw"] = (filePath) =>
    catchError(async () => {
      const path = mapPath(filePath);
      const [bytes, { modified_ms }] = await Promise.all([this.readBytes(path), this.client.statFile({ path })]);
      const time = new Date(modified_ms).toISOString();
      const content = isUtf8(bytes) ? { content: Buffer.from(bytes).toString(), mimeType: "text/plain" } : { content: bytes, mimeType: "application/octet-stream" };
      return { data: { ...content, created_at: time, modified_at: time } };
    });

  write: Backend["write"] = (path, content) =>
    catchError(async () => {
      await this.client.writeFile({ path: mapPath(path), content, overwrite: true });
      return { path, filesUpdate: null };
    });

  edit: Backend["edit"] = (path, old_string, new_string, replace_all) =>
    catchError(async () => {
      const { replacements } = await this.client.editFile({ path: mapPath(path), old_string, new_string, replace_all });
      return { path, filesUpdate: null, occurrences: replacements };
    });

  delete: NonNullable<Backend["delete"]> = (path) =>
    catchError(async () => {
      await this.client.runBatch({ operations: [{ op: "remove", path: mapPath(path) }] });
      return { path, filesUpdate: null };
    });

  uploadFiles: NonNullable<Backend["uploadFiles"]> = (files) =>
    Promise.all(files.map(async ([path, content]) => ({ path, error: await this.client.upload({ path: mapPath(path) }, content).then(() => null, classifyError) })));

  downloadFiles: NonNullable<Backend["downloadFiles"]> = (paths) =>
    Promise.all(
      paths.map((path) =>
        this.readBytes(mapPath(path)).then(
          (content) => ({ path, content, error: null }),
          (error: unknown) => ({ path, content: null, error: classifyError(error) }),
        ),
      ),
    );

  #formatEntry({ path, kind, bytes, modified_ms }: Entry): FileInfo {
    const is_dir = kind === "directory";
    return { path: resolve(this.root, path) + (is_dir ? "/" : ""), is_dir, size: bytes, modified_at: modified_ms === undefined ? undefined : new Date(modified_ms).toISOString() };
  }
}

/** Maps the framework's default path to the root, and the directories to which it offloads context to $TMPDIR. */
function mapPath(path?: string | null): string {
  if (!path || path === "/") return ".";
  return /^\/(large_tool_results|conversation_history)(\/|$)/.test(path) ? `$TMPDIR${path}` : path;
}

function catchError<Result>(call: () => Promise<Result>): Promise<Result | { error: string }> {
  return call().catch((error: unknown) => ({ error: formatError(error) }));
}

function classifyError(error: unknown): FileOperationError {
  const codes: Partial<Record<BelayError["code"], FileOperationError>> = {
    NOT_FOUND: "file_not_found",
    IS_DIRECTORY: "is_directory",
    INVALID_ARGUMENT: "invalid_path",
    NOT_DIRECTORY: "invalid_path",
    POLICY_DENIED: "permission_denied",
    APPROVAL_REQUIRED: "permission_denied",
    ACCESS_DENIED: "permission_denied",
  };
  const code = error instanceof BelayError ? codes[error.code] : undefined;
  if (code === undefined) throw error;
  return code;
}
