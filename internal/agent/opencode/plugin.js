// belay's plugin for opencode. belay generates this file and replaces it, so do not edit it.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";

const options = BELAY_OPTIONS;
const fileTools = new Set(["read", "glob", "grep", "lsp", "write", "edit", "apply_patch"]);
const editTools = new Set(["write", "edit", "apply_patch"]);
// The shells of every copy of this plugin in the process. The copy whose shell is configured handles the events.
const belayShells = (globalThis[Symbol.for("belay.shells")] ??= new Set());

// Sends one event to belay, and returns the response. Any failure rejects, which makes opencode deny the tool call.
function sendEvent(event) {
  return new Promise((resolve, reject) => {
    const child = spawn(options.hook[0], options.hook.slice(1));
    const stdout = [];
    const stderr = [];
    child.stdout.on("data", (chunk) => stdout.push(chunk));
    child.stderr.on("data", (chunk) => stderr.push(chunk));
    child.stdin.on("error", () => {}); // the exit code reports the cause
    child.on("error", (error) => reject(new Error(`cannot run belay: ${error.message}`)));
    child.on("close", (code) => {
      if (code === 0) resolve(Buffer.concat(stdout).toString());
      else reject(new Error(Buffer.concat(stderr).toString().trim() || `belay exited with code ${code}`));
    });
    child.stdin.end(JSON.stringify(event));
  }).then(JSON.parse);
}

export const BelayPlugin = async ({ client, directory }) => {
  const attended = !process.argv.includes("run");
  const rootSessions = new Map();
  let config = {};
  let shell;

  const isSuperseded = () => config.shell !== shell && belayShells.has(config.shell);

  // A subagent has a session of its own, and belongs to the conversation of its outermost parent.
  async function findRootSession(id) {
    if (!rootSessions.has(id)) {
      const { data } = await client.session.get({ path: { id } });
      rootSessions.set(id, data?.parentID ? await findRootSession(data.parentID) : id);
    }
    return rootSessions.get(id);
  }

  async function send(name, sessionID, fields) {
    return sendEvent({ name, session: await findRootSession(sessionID), directory, attended, ...fields });
  }

  return {
    // This runs after the config files are merged, so a project's file cannot override the shell.
    async config(merged) {
      config = merged;
      shell = options.shell || (await sendEvent({ name: "start", shell: config.shell, entry: options.entry })).shell;
      belayShells.add(shell);
      config.shell = shell;
      // Without its own shell, opencode needs all the tools of an existing entry.
      const existing = config.mcp?.belay;
      if (!existing || (existing.type !== "remote" && config.permission?.bash !== "deny")) {
        config.mcp = { ...config.mcp, belay: { ...existing, type: "local", command: options.mcp } };
      }
      process.env.OPENCODE_BELAY_PLUGIN = "1";
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      if (isSuperseded() || (await findRootSession(sessionID)) !== sessionID) return;
      const prompt = parts.find((part) => part.type === "text" && !part.synthetic)?.text;
      const { note } = await send("prompt", sessionID, { id: message.id, prompt });
      if (note) {
        const id = `${parts.at(-1)?.id ?? "prt_"}belay`; // parts are ordered by id
        parts.push({ id, sessionID, messageID: message.id, type: "text", text: note, synthetic: true });
      }
    },

    async "shell.env"({ sessionID }, { env }) {
      if (isSuperseded()) return;
      const session = sessionID && (await findRootSession(sessionID));
      env.OPENCODE_BELAY_CONVERSATION = JSON.stringify({ session, directory, attended });
    },

    async "tool.definition"({ toolID }, definition) {
      if (toolID === "grep") definition.description = "Unavailable. Search file contents with belay_grep instead.";
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      if (isSuperseded()) return;
      // opencode falls back to the host's shell without notice.
      if (tool === "bash" && (!shell || config.shell !== shell || !existsSync(shell))) {
        throw new Error("belay's shell is not in use, so the command would not be sandboxed. Run `belay doctor opencode`.");
      }
      if (!fileTools.has(tool)) return;
      const { replaced } = await send("before", sessionID, { id: callID, tool, args });
      Object.assign(args, replaced);
    },

    async "tool.execute.after"({ tool, sessionID, callID }) {
      if (!isSuperseded() && editTools.has(tool)) await send("after", sessionID, { id: callID });
    },
  };
};
