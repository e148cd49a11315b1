// The undo dialog: a preview and a button that applies it.

import { renderChanges } from "./diff.js";
import { capitalize, createButton, createErrorNotice, createNotice, h, openDialog, pluralize, setChildren, showToast } from "./dom.js";

// MAX_CALL_IDS is the API's limit on the length of `calls`.
const MAX_CALL_IDS = 1000;
const MAX_LISTED = 100;

const renderList = (tone, title, items, renderItem) =>
  items.length && createNotice(tone, h("strong", title),
    h("ul", items.slice(0, MAX_LISTED).map((item) => h("li", renderItem(item))), items.length > MAX_LISTED && h("li", `and ${items.length - MAX_LISTED} more`)));

const renderPathList = (tone, title, items) => renderList(tone, title, items, ({ path, call_id, reason, detail }) => [h("code", path || call_id), `: ${detail || reason}`]);

export const renderSkippedPaths = (title, paths) => renderPathList("warn", title, paths);

// previewUndo shows a dry run of an undo, with a button to apply exactly that. After a conflict it offers a
// second preview that skips or overwrites; if approval is required, the button also approves.
export async function previewUndo(context, title, selection) {
  const [body, actions] = [h("div.stack"), h("span.actions")];
  let modal;

  async function loadPreview({ overwritten = [], skip_conflicts = false, failure } = {}) {
    const force = overwritten.length > 0;
    const request = { ...selection, force, skip_conflicts };
    const plan = await context.mutate("DescribeCallHistory", request);
    // List the call ids explicitly, so that an unrelated call after the preview does not invalidate it.
    const calls = plan.undone.map((call) => call.call_id);
    const pinned = selection.rewind || calls.length > MAX_CALL_IDS ? {} : { calls, since: undefined };
    const undo = { ...request, ...pinned, expected_preview: plan.preview, call_id: crypto.randomUUID() };
    const forcible = plan.conflicts.length && plan.conflicts.every(({ reason }) => reason === "content_changed" || reason === "unresolved");
    const skippable = plan.conflicts.length && plan.conflicts.every(({ path }) => path);
    const approvalId = failure?.approval_id;

    async function applyUndo() {
      try {
        if (approvalId) await context.mutate("AnswerApproval", { id: approvalId, answer: "approve", scope: "once" });
        const report = await context.mutate("RevertCall", undo);
        modal.close();
        const stopped = report.stopped_jobs.length ? ` Stopped ${pluralize(report.stopped_jobs.length, "job")}.` : "";
        showToast(createNotice("good", `Undid ${pluralize(report.undone.length, "call")}.${stopped} The undo can be undone too.`));
      } catch (failure) {
        if (failure.code === "UNDO_INCOMPLETE") {
          modal.close();
          showToast(createNotice("warn", "Undone, except for the skipped paths."));
        } else if (failure.code === "UNDO_CONFLICT") {
          await loadPreview({ failure: { message: "Nothing was undone, because files changed after the preview. This is a new preview." } });
        } else {
          await loadPreview({ overwritten, skip_conflicts, failure });
        }
      }
    }

    const verb = selection.rewind ? "rewind" : "undo";
    const label = approvalId ? `Approve and ${verb}` : force ? `Overwrite and ${verb}` : capitalize(verb);
    const subject = selection.path ? pluralize(plan.changed.length, "path") : pluralize(calls.length, "call");
    setChildren(body, approvalId ? createNotice("warn", h("strong", "This needs your approval"), failure.message) : failure && createErrorNotice(failure), renderPlan(plan, overwritten));
    setChildren(actions,
      skippable && !force && !skip_conflicts && createButton("Preview without them…", "", () => loadPreview({ skip_conflicts: true }), "undo-skip"),
      forcible && !force && createButton("Preview overwriting…", "danger", () => loadPreview({ overwritten: plan.conflicts }), "undo"),
      !plan.conflicts.length && (calls.length || plan.stopped_jobs.length) && createButton(`${label} ${subject}`, approvalId || force ? "danger" : "primary", applyUndo, "undo"));
  }

  await loadPreview();
  modal = openDialog(title, body, actions);
  modal.classList.add("wide");
}

function renderPlan(plan, overwritten) {
  const { undone, conflicts, skipped, merged, stopped_jobs, coverage } = plan;
  return [
    renderPathList("bad", `${pluralize(conflicts.length, "conflict")} with later changes`, conflicts),
    renderPathList("warn", "These later changes are overwritten. They are saved first, so undoing this undo restores them.", overwritten),
    renderList("warn", "These jobs are stopped", stopped_jobs, (job) => h("code", job.summary || job.call_id)),
    undone.length
      ? h("div.calls", undone.slice(0, MAX_LISTED).map((call) => h("div.lead", h("span.tool", call.tool), h("span.title", call.summary || call.call_id))))
      : !conflicts.length && h("p.muted", "There is nothing left to undo."),
    renderList("good", "Later changes to these files are preserved", merged, (path) => h("code", path)),
    renderSkippedPaths("Skipped", skipped),
    coverage?.truncated_by && createNotice("warn", "The diff is too large to show in full. All paths are listed before it."),
    renderChanges(plan),
  ];
}
