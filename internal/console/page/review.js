// The details of a timeline item: the diff of a call, prompt or session, and the buttons that revert it.

import { renderChanges } from "./diff.js";
import { createBadge, createButton, createDefinitionList, createEmptyState, createNotice, formatInlineCode, h, openDialog, renderTime, setChildren } from "./dom.js";
import { previewUndo, renderSkippedPaths } from "./undo.js";

// WHOLE_SESSION is an age that precedes every call.
const WHOLE_SESSION = "36500d";

export function renderTitle({ kind, call, checkpoint, name }) {
  if (kind === "session") return [h("span.tool", "session"), h("span.title", name || "unnamed")];
  if (kind === "prompt") return [h("span.tool", "prompt"), h("span.title", checkpoint.label || checkpoint.id)];
  const title = call.summary || call.changed.map(({ path }) => path).join(", ") || call.call_id;
  return [h("span.tool", call.redo ? "redo" : call.tool), h(`span.title.${call.state}`, title)];
}

export function renderCallState({ state, exit_code, stopped, error_code }) {
  return [
    stopped ? createBadge(stopped, "warn") : exit_code ? createBadge(`failed: exit ${exit_code}`, "bad") : error_code && createBadge(`failed: ${error_code}`, "bad"),
    state !== "committed" && createBadge(state.replace("_", " "), { running: "good", unknown: "bad" }[state]),
  ];
}

// loadDetails returns the content of the detail pane for item, limited to path unless that is empty.
export const loadDetails = (context, item, path) => (item.kind === "call" ? loadCall : loadRange)(context, item, path);

const listPaths = (file) => [file.path, file.old_path].filter(Boolean);

async function loadCall(context, item, path) {
  const { call } = item;
  const details = call.state === "running" ? undefined : await context.call("ListCalls", { call: call.call_id, path });
  const undoable = details && call.state !== "undone" && (call.total_changed > 0 || call.tool === "run_code");
  const calls = [call.call_id];
  const actions = {
    revertFile: undoable && ((file) => previewUndo(context, `Revert ${file.path}`, { calls, path: listPaths(file) })),
    showIgnored: async (path) => showDiffDialog(path, await context.call("ListCalls", { call: call.call_id, path })),
  };
  return [
    h("div.heading",
      h("h1", renderTitle(item), renderCallState(call)),
      undoable && createButton("Undo this call…", "", () => previewUndo(context, "Undo this call", { calls }), "undo-u"),
      details && createButton("Undo back to here…", "", () => previewUndo(context, "Undo back to here, in all sessions", { since: call.call_id }), "undo-b")),
    createDefinitionList({ Call: h("code", call.call_id), Time: renderTime(call.time_ms), Client: call.client, Session: call.session_name, Script: call.parent }),
    call.state === "unknown" && createNotice("bad", "The call was interrupted, and its effects are unknown. Check the files."),
    call.inferred && createNotice("warn", "These are all the changes made while the call ran, by any process."),
    details
      ? [
          renderSkippedPaths("Undo cannot restore", details.uncovered),
          details.changed.length ? renderChanges(details, actions) : h("p.muted", "This call changed no files."),
          details.coverage?.truncated_by && createNotice("warn", "The diff is too large to show in full. Filter by path to see the other files."),
        ]
      : createEmptyState("Still running", "Its changes appear when it ends. ", h("a", { href: `#jobs/${encodeURIComponent(call.call_id)}` }, "See its output")),
  ];
}

async function loadRange(context, item, path) {
  const { kind, session, checkpoint, until, record } = item;
  const heading = h("h1", renderTitle(item));
  // A request with no session would select the calls of another one.
  if (!session) return [h("div.heading", heading), h("p.muted", formatInlineCode("These calls named no session. `belay --session NAME` names one."))];
  const range = checkpoint ? { session, since: checkpoint.id, until } : { session, all: true };
  const selection = { session, since: checkpoint?.id ?? WHOLE_SESSION };
  const actions = {
    revertFile: (file) => previewUndo(context, `Revert ${file.path} to before this ${kind}`, { ...selection, path: listPaths(file) }),
    showIgnored: async (path) => showDiffDialog(path, await context.call("GetDiff", { ...range, path: [path] })),
  };

  async function loadPage(offset) {
    const page = await context.call("GetDiff", { ...range, path: path ? [path] : [], offset });
    const nextPage = h("div.stack", createButton("Load the remaining files", "", async () => setChildren(nextPage, await loadPage(page.next_offset))));
    if (offset) return [renderChanges({ ...page, ignored: [] }, actions), page.next_offset && nextPage];
    return [
      renderSkippedPaths("Undo cannot restore", page.uncovered),
      page.files.length || page.ignored.length ? renderChanges(page, actions) : h("p.muted", `This ${kind} has no net change.`),
      page.next_offset && nextPage,
    ];
  }

  const rewind = () => previewUndo(context, `Rewind to before this ${kind}`, { ...selection, rewind: true });
  return [
    h("div.heading", heading, createButton(`Rewind this ${kind}${until ? " and later ones" : ""}…`, "", rewind, "undo-b")),
    createDefinitionList({
      Session: checkpoint && item.name, Client: item.client, "First prompt": record?.title,
      Started: (checkpoint ?? record) && renderTime(checkpoint?.time_ms ?? record.start_time_ms),
    }),
    await loadPage(0),
  ];
}

function showDiffDialog(path, changes) {
  openDialog(path, h("div.stack", renderChanges(changes))).classList.add("wide");
}
