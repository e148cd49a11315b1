// The entry point: authentication, the header, keyboard shortcuts, and the activity stream that updates the
// view.

import { mountApprovals } from "./approvals.js";
import { mountAudit } from "./audit.js";
import { call, redeemLink, stream } from "./daemon.js";
import { capitalize, createBadge, createButton, createDefinitionList, createEmptyState, formatInlineCode, getBaseName, h, openDialog, setChildren } from "./dom.js";
import { mountJobs } from "./jobs.js";
import { mountTimeline } from "./timeline.js";
import { chooseWorkspace } from "./workspaces.js";

// A view takes a container and a context, and returns a callback for activity updates.
const views = { timeline: mountTimeline, jobs: mountJobs, approvals: mountApprovals, audit: mountAudit };
const [main, nav] = ["main", "nav"].map((name) => document.querySelector(name));
let activity, refresh, viewController;

// The fragment is #VIEW or #VIEW/ARGUMENT.
const parseFragment = () => location.hash.slice(1).split("/").map(decodeURIComponent);
const getCurrentView = () => (Object.hasOwn(views, parseFragment()[0]) ? parseFragment()[0] : "timeline");
const getCurrentWorkspace = () => activity.workspaces.find(({ id }) => id === sessionStorage.workspace);

function showView() {
  viewController?.abort();
  viewController = new AbortController();
  const name = getCurrentView();
  const options = { workspace: getCurrentWorkspace()?.id, signal: viewController.signal };
  const container = h(`section.${name}`, { "aria-label": name, tabindex: -1 });
  setChildren(main, container);
  container.focus();
  if (!options.workspace && (name === "timeline" || name === "jobs")) {
    setChildren(container, createEmptyState("No workspace is open", "Choose the directory that your agent works in.", createButton("Open a workspace…", "primary", openWorkspace)));
    refresh = () => {};
  } else {
    refresh = views[name](container, {
      call: (rpc, request) => call(rpc, request, options),
      // Mutations take no abort signal, so they complete even if the user leaves the view.
      mutate: (rpc, request) => call(rpc, request, { workspace: options.workspace }),
      argument: parseFragment()[1],
      ...options,
    });
  }
  applyActivity(activity);
}

function applyActivity(next) {
  activity = next;
  const workspace = getCurrentWorkspace();
  const pendingCount = activity.approvals.length + activity.pairings.filter(({ state }) => state === "pending").length;
  const counts = { jobs: activity.running_jobs[workspace?.id], approvals: pendingCount };
  const name = workspace ? getBaseName(workspace.roots[0]) : "No workspace";
  document.title = `${pendingCount ? `(${pendingCount}) ` : ""}${name} – belay`;
  setChildren(document.querySelector("#workspace"), name);
  setChildren(nav, Object.keys(views).map((view, i) =>
    h("a", { href: `#${view}`, "data-key": view, "aria-current": view === getCurrentView() && "page", "aria-keyshortcuts": i + 1 },
      capitalize(view), counts[view] && createBadge(counts[view], view === "approvals" ? "warn" : "good"))));
  refresh(activity);
}

function openWorkspace() {
  chooseWorkspace(getCurrentWorkspace(), (opened) => {
    sessionStorage.workspace = opened.id;
    if (!getCurrentWorkspace()) activity.workspaces.push(opened);
    showView();
  });
}

function showShortcuts() {
  openDialog("Keys", createDefinitionList({
    "1 2 3 4": "Timeline, jobs, approvals, audit",
    "j k ↓ ↑": "Next and previous row or card",
    u: "Preview the undo of the selected call",
    b: "Preview the undo back to the selected call, prompt or session",
    o: "Open a workspace",
    Esc: "Close a dialog",
  })).classList.add("keys");
}

function onKey(event) {
  // An auto-repeated Enter must not press the button that follows a preview.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const activeDialog = document.querySelector("dialog[open]");
  // Outside a row, the arrow keys scroll.
  const step = { j: 1, k: -1, ...(event.target.matches(".row, .card") && { ArrowDown: 1, ArrowUp: -1 }) }[event.key];
  if (step) {
    const rows = [...(activeDialog ?? main).querySelectorAll(".row, .card")];
    const focusedIndex = rows.findIndex((row) => row.contains(event.target));
    const index = focusedIndex >= 0 ? focusedIndex : rows.findIndex((row) => row.ariaCurrent);
    rows[index + step]?.focus();
    if (!activeDialog) rows[index + step]?.click();
  } else if (activeDialog) return;
  else if (Object.keys(views)[event.key - 1]) location.hash = Object.keys(views)[event.key - 1];
  else if (event.key === "o") openWorkspace();
  else if (event.key === "?") showShortcuts();
  else if (event.key === "u" || event.key === "b") main.querySelector(`.detail:not([inert]) [data-key="undo-${event.key}"]`)?.click();
  else return;
  event.preventDefault();
}

function switchTheme() {
  const current = sessionStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  document.documentElement.dataset.theme = sessionStorage.theme = current === "dark" ? "light" : "dark";
}

// watchActivity never reconnects: the keys end with the daemon, and another program may have bound the port.
async function watchActivity(signal) {
  const link = new URLSearchParams(location.hash.slice(1));
  if (link.has("enter")) {
    history.replaceState(null, "", "/");
    if (link.has("workspace")) sessionStorage.workspace = link.get("workspace");
    await redeemLink(link.get("enter"));
  }
  for await (const next of stream("WatchActivity", {}, { signal })) {
    if (activity) {
      applyActivity(next);
      continue;
    }
    activity = next;
    addEventListener("hashchange", showView, { signal });
    addEventListener("keydown", onKey, { signal });
    document.querySelector("#workspace").addEventListener("click", openWorkspace);
    document.body.classList.add("live");
    setChildren(document.querySelector("#link"), "Live");
    showView();
  }
}

function showDisconnected(error) {
  viewController?.abort();
  document.querySelector("dialog[open]")?.close();
  document.body.classList.remove("live");
  document.title = "belay";
  setChildren(document.querySelector("#link"), "Not connected");
  const titles = { UNAUTHENTICATED: "This link has been used, or has expired", UNAVAILABLE: "The daemon has stopped" };
  const title = error instanceof TypeError ? titles.UNAVAILABLE : titles[error.code]; // fetch throws TypeError on a network error
  setChildren(main, createEmptyState(title ?? capitalize(error.message), formatInlineCode("Run `belay ui` for a new link.")));
}

document.documentElement.dataset.theme = sessionStorage.theme ?? "";
document.querySelector("#theme").addEventListener("click", switchTheme);
document.querySelector("#help").addEventListener("click", showShortcuts);
// Pasting a new link into this tab changes only the fragment, which does not reload the page.
addEventListener("hashchange", () => location.hash.includes("enter=") && location.reload());
const connection = new AbortController();
watchActivity(connection.signal).catch((error) => {
  connection.abort();
  showDisconnected(error);
});

// Browsers allow six connections per origin, and each tab uses one or two. A hidden tab therefore disconnects
// when a new tab opens, and reloads when it becomes visible.
const tabs = new BroadcastChannel("tabs");
tabs.postMessage("opened");
tabs.addEventListener("message", () => {
  if (!document.hidden || connection.signal.aborted) return;
  connection.abort(new Error("the console is open in another tab"));
  document.addEventListener("visibilitychange", () => location.reload());
});
