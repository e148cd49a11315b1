// The shell, editor and sandbox client of the OpenAI Agents SDK.

import type { ApplyPatchResult, Editor, Shell, ShellOutputResult } from "@openai/agents";
import { Manifest, normalizeSandboxClientCreateArgs, type SandboxClient, type SandboxClientCreate, type SandboxSession } from "@openai/agents/sandbox";

import type { JobReport } from "./generated.js";
import { encodePatchPath, formatError, formatNotes, Sandbox } from "./sandbox.js";

const defaultYieldMs = 10_000;

/** Pass `shell` to shellTool and `editor` to applyPatchTool, or the object itself as the `sandbox.client` of a run. */
export class BelaySandboxClient extends Sandbox implements SandboxClient {
  readonly backendId = "belay";
  readonly supportsDefaultOptions = true;

  readonly shell: Shell = {
    run: async ({ commands, timeoutMs, maxOutputLength }) => {
      const output: ShellOutputResult[] = [];
      for (const command of commands) {
        const report = await this.runCommand({ command, timeout_ms: timeoutMs || undefined });
        const outcome = report.timed_out ? { type: "timeout" as const } : { type: "exit" as const, exitCode: report.exit_code ?? null };
        output.push({ stdout: report.stdout, stderr: report.stderr + formatNotes(report), outcome });
      }
      return { output, maxOutputLength };
    },
  };

  readonly editor: Editor = {
    createFile: ({ path, diff }) => this.#applyPatch(`*** Add File: ${encodePatchPath(path)}\n${diff}`),
    updateFile: ({ path, diff, moveTo }) => this.#applyPatch(`*** Update File: ${encodePatchPath(path)}\n${moveTo ? `*** Move to: ${encodePatchPath(moveTo)}\n` : ""}${diff}`),
    deleteFile: ({ path }) => this.#applyPatch(`*** Delete File: ${encodePatchPath(path)}`),
  };

  /** Returns a session in the workspace, whose root replaces the manifest's. Of the manifest it applies the environment and inline files. */
  readonly create = (async (...args: Parameters<typeof normalizeSandboxClientCreateArgs>) => {
    const { manifest } = normalizeSandboxClientCreateArgs(...args);
    if (manifest.users.length + manifest.groups.length + manifest.extraPathGrants.length > 0) {
      throw new Error("belay does not support a manifest's users, groups or extraPathGrants; grant paths with `belay allow`");
    }
    for (const { logicalPath, entry } of manifest.iterEntries()) {
      if (entry.type === "file") await this.client.upload({ path: logicalPath }, entry.content);
      else if (entry.type === "dir") await this.runCommand({ command: 'mkdir -p -- "$DIRECTORY"', env: { DIRECTORY: logicalPath } });
      else throw new Error(`belay does not support the manifest entry ${logicalPath} of type ${entry.type}; put it in the workspace`);
    }
    return this.#createSession(new Manifest({ root: this.root, entries: manifest.entries }), await manifest.resolveEnvironment());
  }) as SandboxClientCreate;

  #createSession(manifest: Manifest, env: Record<string, string>): SandboxSession {
    const jobIds: string[] = []; // the SDK identifies a process by a number: its index plus 1
    const formatResult = (report: JobReport, sessionId: number) => {
      const status = report.running ? `Process running with session ID ${sessionId}` : `Process exited with code ${report.exit_code}`;
      return `${status}\nOutput:\n${report.stdout}${formatNotes(report)}`;
    };
    return {
      state: { manifest },
      supportsPty: () => true,
      createEditor: () => this.editor,
      readFile: ({ path }) => this.readBytes(path),
      pathExists: async (path) => (await this.client.statFile({ path })).exists,
      directoryExists: async (path) => (await this.client.statFile({ path })).kind === "directory",
      listDir: async ({ path }) =>
        (await this.listEntries(path)).map(({ path, kind }) => ({ path, name: path.split("/").at(-1)!, type: kind === "directory" ? "dir" : kind === "file" ? "file" : "other" })),
      viewImage: async ({ path }) => {
        const { image, mime_type } = await this.client.viewImage({ path });
        return { type: "image", image: { data: Buffer.from(image, "base64"), mediaType: mime_type } };
      },
      execCommand: async ({ cmd, workdir, tty, yieldTimeMs = defaultYieldMs }) => {
        const { job_id } = await this.runCommand({ command: cmd, cwd: workdir, env, pty: tty, merge_stderr: true, background: true });
        const sessionId = jobIds.push(job_id);
        return formatResult(await this.client.controlJob({ action: "wait", job_id, timeout_ms: yieldTimeMs }), sessionId);
      },
      writeStdin: async ({ sessionId, chars, yieldTimeMs = 250 }) => {
        const job_id = jobIds[sessionId - 1] ?? `${sessionId}`;
        return formatResult(await this.client.controlJob({ action: chars ? "input" : "wait", job_id, text: chars, timeout_ms: yieldTimeMs }), sessionId);
      },
      // The belay session stays, so that its checkpoints can still be rewound.
      close: async () => {
        const { jobs } = await this.client.controlJob({ action: "list" });
        const running = jobs.filter((job) => job.running && jobIds.includes(job.job_id));
        await Promise.all(running.map(({ job_id }) => this.client.controlJob({ action: "kill", job_id })));
      },
    };
  }

  async #applyPatch(body: string): Promise<ApplyPatchResult> {
    try {
      const { changed, notes } = await this.client.patchFile({ patch: `*** Begin Patch\n${body.replace(/\n?$/, "\n")}*** End Patch\n` });
      return { status: "completed", output: [...changed.map(({ change, path }) => `${change} ${path}`), ...notes].join("\n") };
    } catch (error) {
      return { status: "failed", output: formatError(error) };
    }
  }
}
