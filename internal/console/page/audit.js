// The audit view: the audit log and the state of its hash chain.

import { coalesce, createBadge, createButton, createDefinitionList, createEmptyState, createNotice, createRow, formatDuration, h, pluralize, renderTime, setChildren } from "./dom.js";

const PAGE_SIZE = 200;
const MAX_LISTED_PATHS = 5;
const tones = { completed: "good", partial: "good", rejected: "bad", conflict: "warn", error: "warn", unknown: "bad" };
// The flags of the records that complete another record of the same call.
const partLabels = { job_ended: "ended", more_paths: "continued" };
const chainStates = { ok: ["good", "The chain is intact"], incomplete_tail: ["warn", "The chain is valid, but a crash truncated the last write"], integrity: ["bad", "The chain is broken"] };

export function mountAudit(container, context) {
  const [chain, table] = [h("div.chain", createNotice("", "Checking the chain…")), h("div.records")];
  const change = () => loadRecords();
  const createSearchInput = (label) => h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false", input: change });
  const createCheckbox = (label, checked) => h("label", h("input", { type: "checkbox", change, checked }), label);
  const [tool, path, session, client] = ["Tool", "Path contains", "Session", "Client"].map(createSearchInput);
  const [denied, currentWorkspaceOnly, includeConsole] = [createCheckbox("Denied only"), createCheckbox("This workspace"), createCheckbox("Console's own calls")];
  setChildren(container, h("div.column", chain, h("div.filters", tool, path, session, client, denied, context.workspace && currentWorkspaceOnly, includeConsole), table));
  let records = [], hasMore, expandedId, lastCallCount, rowLimit = PAGE_SIZE;

  const loadRecords = coalesce(table, async () => {
    const query = {
      reverse: true, limit: PAGE_SIZE, tool: tool.value.trim(), path: path.value, session_id: session.value.trim(), client: client.value.trim(),
      decision: denied.control.checked ? "deny" : "", workspace_id: currentWorkspaceOnly.control.checked ? context.workspace : "",
    };
    const found = [];
    // Limit the page count too, so that a filter with few matches does not scan the whole log on every load.
    let page = { more: true };
    for (let pages = (5 * rowLimit) / PAGE_SIZE; page.more && found.length < rowLimit && pages > 0; pages--) {
      page = await context.call("QueryAudit", { ...query, cursor: page.cursor });
      found.push(...page.records.filter((record) => includeConsole.control.checked || !isConsoleQuery(record)));
    }
    [records, hasMore] = [found, page.more];
    renderRecords();
  });

  function renderRecords() {
    const toggle = (record) => () => {
      expandedId = expandedId === record.id ? undefined : record.id;
      renderRecords();
    };
    const loadOlder = () => {
      rowLimit += PAGE_SIZE;
      return loadRecords();
    };
    setChildren(table,
      records.length
        ? h("div.head", ["Time", "Session", "Client", "Call", "Details", "Outcome", "Duration"].map((title) => h("span", title)))
        : createEmptyState("No records match", "Every call is recorded, including denied calls."),
      records.map((record) => [createRow(record.id, record.id === expandedId, toggle(record), renderCells(record, path.value)), record.id === expandedId && renderDetails(record)]),
      hasMore && h("div.more", createButton("Show older records", "quiet", loadOlder)));
  }

  const verifyChain = coalesce(chain, async () => {
    const { result, head, records, problems } = await context.call("VerifyAudit");
    const [tone, label] = chainStates[result];
    setChildren(chain, createNotice(tone,
      h("div.heading", h("div", h("strong", label), ` ${pluralize(records, "record")}, checked at `, renderTime(Date.now())), createButton("Check again", "", verifyChain)),
      head && h("code.muted", `head ${head}`),
      problems.length && h("ul", problems.map(({ segment, detail }) => h("li", h("code", segment), ` ${detail}`)))));
  });
  verifyChain();

  return ({ calls }) => {
    if (calls !== lastCallCount) loadRecords();
    lastCallCount = calls;
  };
}

// isConsoleQuery reports whether a record is a read that the console made to populate its views.
function isConsoleQuery({ via, rpc, decision, arguments: args }) {
  const queryRpcs = ["WatchActivity", "ListCalls", "DescribeCallHistory", "StreamCommand", "QueryAudit", "VerifyAudit", "ListAllowedParent",
    "ListSessions", "GetDiff", "ListGrants", "ListWorkspaces"];
  return via === "console" && decision === "allow" && (queryRpcs.includes(rpc) || args.action === "list");
}

// renderCells lists the paths that match pathFilter first.
function renderCells(record, pathFilter) {
  // Style paths differently from the command, so that they do not look like its arguments.
  const { command, argv, pattern, targets } = record.arguments;
  const text = command || argv || pattern || targets;
  const isMatch = (path) => path.includes(pathFilter) || pathFilter.endsWith(`/${path}`);
  const allPaths = [...new Set([...record.paths, ...record.changed])].sort((a, b) => isMatch(b) - isMatch(a));
  const paths = allPaths.slice(0, MAX_LISTED_PATHS).join(", ") + (allPaths.length > MAX_LISTED_PATHS ? ` and ${allPaths.length - MAX_LISTED_PATHS} more` : "");
  const summary = text ? [text, paths && h("span.muted", ` → ${paths}`)] : paths || Object.values(record.arguments).join("  ");
  return [
    renderTime(record.time),
    h("span", { title: record.session }, record.session),
    h("span", record.client || "unknown", h("span.muted", ` ${record.via}`)),
    h("span", record.tool || record.rpc, record.flags.map((flag) => partLabels[flag] && h("span.muted", ` ${partLabels[flag]}`))),
    h("code", record.blocked.length && h("span.minus", `blocked ${record.blocked.join(", ")}: `), summary),
    h("span", renderOutcome(record)),
    h("span.muted", formatDuration(record.duration_us / 1000)),
  ];
}

function renderOutcome({ exit_code, code, status, decision, arguments: { answer } }) {
  if (exit_code) return createBadge(`exit ${exit_code}`, "warn");
  if (code) return createBadge(code, tones[status]);
  if (decision === "deny") return createBadge("denied", "bad");
  return createBadge(answer ? "approved" : status, tones[status]);
}

function renderDetails({ arguments: args, version, ...record }) {
  record.arguments = Object.entries(args).map(([name, value]) => `${name}: ${value}`);
  const pairs = Object.entries(record).map(([name, value]) => [name, Array.isArray(value) ? value.join("\n") : String(value)]);
  return h("div.record", createDefinitionList(Object.fromEntries(pairs)));
}
