// The timeline view: a workspace's calls, grouped by session and prompt.

import { coalesce, createButton, createEmptyState, createSelectableRow, formatInlineCode, h, pluralize, renderTime, setChildren } from "./dom.js";
import { loadDetails, renderCallState, renderTitle } from "./review.js";

const PAGE_SIZE = 100;
const MAX_CALLS = 10_000;

export function mountTimeline(container, context) {
  const [rows, detail] = [h("div.rows"), h("article.detail", { tabindex: 0, "aria-label": "The selection" })];
  const sessionFilter = h("select", { "aria-label": "Session", change: applyFilters });
  const pathFilter = h("input", { type: "search", placeholder: "File or directory", "aria-label": "Path", spellcheck: "false", change: applyFilters });
  const list = h("div.list", h("div.filters", sessionFilter, pathFilter), rows);
  // Until the user selects an item, the newest call is shown.
  let items = [], more, selected, newest, path = "", renderedJson, sessionsJson, lastActivityKey, limit = PAGE_SIZE;

  function applyFilters() {
    [selected, limit, path] = [undefined, PAGE_SIZE, pathFilter.value.trim()];
    loadList();
  }

  const loadList = coalesce(rows, async () => {
    if (!container.firstChild) setChildren(container, list, detail);
    const { sessions } = await context.call("ListSessions", { limit: PAGE_SIZE });
    renderSessionFilter(sessions);
    let calls;
    // New calls push the selected item out of the first page, so load more until it is listed.
    for (; ; limit = Math.min(2 * limit, MAX_CALLS)) {
      ({ calls, continuation: more } = await context.call("ListCalls", { limit, path, session: sessionFilter.value }));
      items = groupCalls(calls, sessions);
      if (!selected || !more || limit === MAX_CALLS || items.some(({ key }) => key === selected.key)) break;
    }
    if (!calls.length && !path && !sessionFilter.value) {
      setChildren(container, createEmptyState("Nothing has changed yet", formatInlineCode("Edits and commands appear here as they happen. `belay setup` connects an agent.")));
      return;
    }
    if (!list.isConnected) setChildren(container, list, detail);
    selected &&= items.find(({ key }) => key === selected.key) ?? selected;
    const newestCall = calls.find(({ tool }) => tool !== "checkpoint");
    newest = items.find(({ call }) => call === newestCall);
    renderList();
  });

  function renderSessionFilter(sessions) {
    const options = sessions.filter(({ session }) => session).map(({ session, name }) => [session, name]).sort();
    if (sessionsJson === JSON.stringify(options)) return; // replacing the options would close an open menu
    sessionsJson = JSON.stringify(options);
    const current = sessionFilter.value;
    setChildren(sessionFilter, [["", "All sessions"], ...options].map(([value, name]) => h("option", { value, selected: value === current }, name)));
  }

  let renderedKey;
  const loadDetail = coalesce(detail, async () => {
    const item = selected ?? newest;
    const json = JSON.stringify([item, path]);
    if (renderedJson === json) return;
    renderedJson = undefined;
    const content = item && (await loadDetails(context, item, path));
    if (item?.key !== (selected ?? newest)?.key) return; // the next run renders the new selection
    const scrollTop = renderedKey === item?.key ? detail.scrollTop : 0;
    [renderedJson, renderedKey] = [json, item?.key];
    setChildren(detail, content).scrollTop = scrollTop;
    detail.inert = false;
  });

  function renderList() {
    const current = selected ?? newest;
    const select = (item) => () => {
      selected = item;
      renderList();
    };
    const loadOlder = () => {
      limit = Math.min(2 * limit, MAX_CALLS);
      return loadList();
    };
    const renderRow = (item) => {
      const element = createSelectableRow(item.key, item.key === current?.key, select(item), renderSummary(item));
      element.classList.add(item.kind);
      return element;
    };
    const getRowTop = () => selected && rows.querySelector(`[data-key="${CSS.escape(selected.key)}"]`)?.getBoundingClientRect().top;
    const previousTop = getRowTop();
    setChildren(rows, items.length ? items.map(renderRow) : createEmptyState("No calls match", "Name a file or directory by its whole path."),
      more && limit < MAX_CALLS && h("div.more", createButton("Show older calls", "quiet", loadOlder)));
    rows.scrollTop += getRowTop() - previousTop || 0; // keeps the selected row at its position on screen
    // The buttons of the previous selection must not act while the new one loads.
    detail.inert = renderedKey !== current?.key;
    loadDetail().then(() => (detail.inert &&= !detail.querySelector(":scope > .notice:only-child")));
  }

  return (activity) => {
    const activityKey = `${activity.changes} ${activity.running_jobs[context.workspace]}`;
    if (activityKey !== lastActivityKey) loadList();
    lastActivityKey = activityKey;
  };
}

// groupCalls returns the items of the list: each session, then each of its prompts followed by that prompt's
// calls, all newest first. `version` changes whenever the diff of a session or prompt may have.
function groupCalls(calls, sessions) {
  const items = [];
  const getVersion = (group) => `${group[0].call_id} ${group[0].state} ${group.filter(({ state }) => state.endsWith("undone")).length}`;
  for (const [sessionKey, sessionCalls] of Map.groupBy(calls, ({ client, session }) => JSON.stringify([client, session]))) {
    const { client, session, session_name: name } = sessionCalls[0];
    const record = sessions.find((other) => other.session === session && other.client === client);
    items.push({ kind: "session", key: `session ${sessionKey}`, client, session, name, record, version: getVersion(sessionCalls) });
    let until;
    for (const [id, promptCalls] of Map.groupBy(sessionCalls, ({ checkpoint }) => checkpoint?.id)) {
      const { checkpoint } = promptCalls[0];
      if (id) items.push({ kind: "prompt", key: `prompt ${sessionKey} ${id}`, client, session, name, checkpoint, until, version: getVersion(promptCalls) });
      until = id;
      // A call id is unique only per client.
      for (const call of promptCalls) if (call.tool !== "checkpoint") items.push({ kind: "call", key: `call ${client} ${call.call_id}`, call });
    }
  }
  return items;
}

function renderSummary(item) {
  const { kind, call, record, checkpoint, client } = item;
  const renderMeta = (parts, time) => h("span.meta", h("span", parts.filter(Boolean).join(" · ")), time && renderTime(time));
  if (kind === "prompt") return h("span.lead", renderTitle(item), h("span.meta", renderTime(checkpoint.time_ms)));
  if (kind === "session") {
    const counts = record ? [record.checkpoints && pluralize(record.checkpoints, "prompt"), pluralize(record.calls, "call"), pluralize(record.changed_files, "file")] : [];
    return [h("span.lead", renderTitle(item)), renderMeta([client !== "owner" && client, ...counts])];
  }
  const changed = call.total_changed ? pluralize(call.total_changed, "path") : call.state !== "running" && "no changes";
  return [h("span.lead", renderTitle(item), renderCallState(call)), renderMeta([changed, call.parent && "in a script"], call.time_ms)];
}
