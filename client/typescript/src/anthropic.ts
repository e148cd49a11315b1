// Anthropic's bash and text editor tools, for the SDK's tool runner.

import type { BetaRunnableTool } from "@anthropic-ai/sdk/lib/tools/BetaRunnableTool";

import { encodePatchPath, formatError, formatNotes, Sandbox } from "./sandbox.js";

type BashInput = { command?: string; restart?: boolean };
type EditorInput = { path: string } & (
  | { command: "view"; view_range?: [number, number] }
  | { command: "create"; file_text: string }
  | { command: "str_replace"; old_str: string; new_str?: string }
  | { command: "insert"; insert_line: number; insert_text: string }
);

export class BelayTools extends Sandbox {
  #shellName = crypto.randomUUID();

  /** A persistent shell: the working directory, exported variables and functions last until a restart. */
  readonly bash: BetaRunnableTool<BashInput> = {
    type: "bash_20250124",
    name: "bash",
    parse: (input) => input as BashInput,
    run: (input, context) => this.#runBash(input, context?.signal ?? undefined).catch(rethrowForModel),
  };

  readonly textEditor: BetaRunnableTool<EditorInput> = {
    type: "text_editor_20250728",
    name: "str_replace_based_edit_tool",
    parse: (input) => input as EditorInput,
    run: (input) => this.#runEditor(input).catch(rethrowForModel),
  };

  readonly tools = [this.bash, this.textEditor];

  async #runBash({ command, restart }: BashInput, signal?: AbortSignal): Promise<string> {
    if (restart) {
      this.#shellName = crypto.randomUUID();
      return "The shell was restarted.";
    }
    const report = await this.runCommand({ command: command ?? "", shell: this.#shellName, merge_stderr: true }, signal);
    return report.stdout + formatNotes(report) + (report.exit_code !== 0 || report.stdout === "" ? `[exit code ${report.exit_code}]` : "");
  }

  async #runEditor(input: EditorInput): Promise<string> {
    const { path } = input;
    switch (input.command) {
      case "view":
        return this.#view(path, input.view_range);
      case "create":
        await this.client.writeFile({ path, content: input.file_text, overwrite: true });
        return `Wrote ${path}.`;
      case "str_replace":
        return (await this.client.editFile({ path, old_string: input.old_str, new_string: input.new_str ?? "" })).diff || "No change.";
      case "insert": {
        const { total_lines = Infinity } = await this.client.readFile({ path, limit: 1 });
        if (!(input.insert_line >= 0 && input.insert_line <= total_lines)) throw new Error(`insert_line must be 0 to ${total_lines}`);
        const lines = input.insert_text.replace(/\r?\n$/, "").split(/\r?\n/);
        const hunk = `@@ -${input.insert_line},0 +${input.insert_line + 1},${lines.length} @@\n${lines.map((line) => `+${line}\n`).join("")}`;
        await this.client.patchFile({ patch: `*** Begin Patch\n*** Update File: ${encodePatchPath(path)}\n${hunk}*** End Patch\n` });
        return `Inserted ${lines.length} lines after line ${input.insert_line} of ${path}.`;
      }
      default:
        throw new Error("command must be view, create, str_replace or insert");
    }
  }

  async #view(path: string, [first, last]: [number, number] = [1, -1]): Promise<string> {
    if ((await this.client.statFile({ path })).kind === "directory") {
      const { entries, total } = await this.client.browseProject({ path, depth: 2 });
      const names = entries.map((entry) => (entry.kind === "directory" ? `${entry.path}/\n` : `${entry.path}\n`)).join("");
      return `${names}[${entries.length} of ${total} entries]`;
    }
    const page = await this.client.readFile({ path, offset: first, limit: last < 0 ? undefined : Math.min(last - first + 1, 10_000) });
    const lines = page.text.split(/(?<=\n)/).slice(0, page.lines).map((line, index) => `${page.offset + index}: ${line}`);
    const notes = [...page.notes, ...page.cuts.map(({ line, bytes }) => `Line ${line} has ${bytes} bytes, and is truncated.`)];
    if (page.next_offset > 0 && (last < 0 || page.next_offset <= last)) notes.push(`The file continues at line ${page.next_offset}.`);
    return lines.join("") + notes.map((note) => `\n[${note}]`).join("");
  }
}

/** The tool runner shows a model only an error's message, so this adds the code and the next action, with this tool's parameter names. */
function rethrowForModel(error: unknown): never {
  const message = formatError(error).replaceAll("old_string", "old_str").replace(/,? or set replace_all[^.]*/, "");
  throw new Error(message, { cause: error });
}
