// Renders the daemon's diffs, which are in Git's format.

import { createBadge, createButton, h, pluralize, setChildren } from "./dom.js";

// Limits on what is rendered at once. A browser stalls on a table of a million rows.
const LINES_PER_PAGE = 600;
const FILES_PER_PAGE = 40;
const MAX_COLUMNS = 2000;

const tones = { created: "good", deleted: "bad" };
const omissions = {
  denied: "No diff: it may contain a secret",
  "not-kept": "No diff: its content was not stored",
  outside: "No diff: it is outside the workspace",
};

// renderChanges renders a list of the changed paths, followed by diff. The list has a button for each of the
// actions revertFile(file) and showIgnored(path) that is given.
export function renderChanges({ diff, files, changed = [], ignored = [] }, { revertFile, showIgnored } = {}) {
  const parsed = parseDiff(diff);
  const listed = new Set(files.flatMap(({ path, old_path }) => [path, old_path]));
  const entries = [...files, ...changed.filter(({ path }) => !listed.has(path)), ...ignored.map((group) => ({ ...group, ignored: true }))];
  const indexByPath = new Map(parsed.map(({ path }, index) => [path, index]));

  // Files start collapsed once LINES_PER_PAGE lines are expanded.
  let lineBudget = LINES_PER_PAGE;
  const diffs = paginate(h("div.files"), parsed, FILES_PER_PAGE, "file", (file) => {
    const open = lineBudget > 0;
    lineBudget -= file.lines.length;
    return renderFile(file, open);
  });

  function revealFile(index) {
    while (!diffs.children[index]?.matches(".file")) diffs.querySelector(":scope > .more").dispatchEvent(new Event("nextpage"));
    diffs.children[index].open = true;
    diffs.children[index].scrollIntoView();
  }

  function renderEntry(entry) {
    const { path, old_path, change, count, omitted, mixed } = entry;
    const name = h("code", old_path ? `${old_path} → ${path}` : path);
    const isHidden = entry.ignored || (!listed.has(path) && /(^|\/)\.git\//.test(path));
    const note = isHidden ? `No diff: Git ${entry.ignored ? "ignores" : "manages"} ${count > 1 ? `these ${pluralize(count, "file")}` : "it"}` : omissions[omitted];
    return h("div",
      indexByPath.has(path) ? h("button.link", { type: "button", click: () => revealFile(indexByPath.get(path)) }, name) : name,
      change && change !== "modified" && createBadge(change, tones[change]),
      mixed && createBadge("includes another's change", "warn"),
      note && h("span.muted", note),
      renderStat(entry.added, entry.removed),
      isHidden && showIgnored && createButton("Show anyway", "quiet", () => showIgnored(path), `show ${path}`),
      revertFile && createButton("Revert…", "quiet", () => revertFile(entry), `revert ${path}`));
  }

  return [entries.length && paginate(h("div.paths"), entries, FILES_PER_PAGE, "path", renderEntry), diffs];
}

const renderStat = (added, removed) => h("span.stat", added && h("span.plus", `+${added}`), removed && h("span.minus", `−${removed}`));

// renderPreview colors the diff of an approval request. It omits and shortens nothing.
export function renderPreview(diff) {
  const renderPreviewLine = (line) => h(`span.${{ "+": "plus", "-": "minus", "@": "muted" }[line[0]] ?? ""}`, `${line}\n`);
  return h("pre.preview", { tabindex: 0, "aria-label": "What approving writes" }, diff.split("\n").map(renderPreviewLine));
}

function paginate(container, items, size, noun, renderItem) {
  let shown = 0;
  const more = h("div.more", { nextpage: renderNextPage });
  function renderNextPage() {
    more.before(...items.slice(shown, shown + size).map(renderItem));
    shown += size;
    if (shown >= items.length) more.remove();
    else setChildren(more, createButton(`Show more (${pluralize(items.length - shown, noun)} left)`, "quiet", renderNextPage));
  }
  container.append(more);
  renderNextPage();
  return container;
}

function parseDiff(diff) {
  const files = [];
  let file, before, after, match;
  for (const line of diff.split("\n")) {
    if (line.startsWith("diff --git ")) {
      // Except in a rename, the two names differ only in their a/ and b/ prefixes.
      const names = line.slice("diff --git ".length);
      file = { path: unquote(names.slice((names.length + 1) / 2)).slice(2), change: "modified", notes: [], lines: [] };
      files.push(file);
    } else if (!file || !line) continue;
    else if ((match = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(line))) {
      [before, after] = [Number(match[1]), Number(match[2])];
      file.lines.push({ kind: "hunk", text: line });
    } else if (file.lines.length) {
      const kind = { "+": "added", "-": "removed", " ": "same" }[line[0]] ?? "annotation";
      const text = line.slice(1).replace(/\r$/, "");
      file.lines.push({ kind, text, crlf: line.endsWith("\r"), before: /^[- ]/.test(line) && before++, after: /^[+ ]/.test(line) && after++ });
    } else if (line.startsWith("new file")) file.change = "created";
    else if (line.startsWith("deleted file")) file.change = "deleted";
    else if (line.startsWith("rename from ")) file.from = unquote(line.slice("rename from ".length));
    else if (line.startsWith("rename to ")) Object.assign(file, { change: "renamed", path: unquote(line.slice("rename to ".length)) });
    else if (!/^(---|\+\+\+) /.test(line)) file.notes.push(line);
  }
  return files;
}

// unquote preserves escape sequences, because they represent unprintable characters.
const unquote = (name) => name.replace(/^"(.*)"$/, "$1");

// renderFile renders the lines of a collapsed file only when it is first expanded.
function renderFile({ path, from, change, notes, lines }, open) {
  const countLines = (kind) => lines.filter((line) => line.kind === kind).length;
  const element = h("details.file", { open: open && "" },
    h("summary", h("code", from ? `${from} → ${path}` : path), change !== "modified" && createBadge(change, tones[change]), renderStat(countLines("added"), countLines("removed"))),
    notes.map((note) => h("p.muted", note)));
  if (open) element.append(renderLines(lines));
  else element.addEventListener("toggle", () => element.append(renderLines(lines)), { once: true });
  return element;
}

function renderLines(lines) {
  // Show CR only if the line endings are mixed.
  const mixed = lines.some((line) => line.crlf === false && line.kind !== "annotation");
  for (const line of lines) if (mixed && line.crlf) line.text += "\r";
  pairChangedLines(lines);
  return paginate(h("div.lines"), lines, LINES_PER_PAGE, "line", renderLine);
}

// pairChangedLines pairs removed and added lines, in runs where their counts are equal.
function pairChangedLines(lines) {
  const findEndOfRun = (index, kind) => {
    while (lines[index]?.kind === kind) index++;
    return index;
  };
  for (let start = 0; start < lines.length; ) {
    const middle = findEndOfRun(start, "removed");
    const end = findEndOfRun(middle, "added");
    for (let i = start; i < middle && end - middle === middle - start; i++) {
      const [removed, added] = [lines[i], lines[i + middle - start]];
      [removed.other, added.other] = [added.text, removed.text];
    }
    start = Math.max(end, start + 1);
  }
}

function renderLine({ kind, text, other, before, after }) {
  const content = text.length > MAX_COLUMNS ? [text.slice(0, MAX_COLUMNS), h("span.muted", ` … ${pluralize(text.length - MAX_COLUMNS, "more character")}`)] : highlightChange(text, other);
  return h(`div.line.${kind}`, h("span.number", before), h("span.number", after), h({ added: "ins", removed: "del" }[kind] ?? "span", content));
}

// highlightChange marks the words of text between the prefix and suffix that it shares with other.
function highlightChange(text, other) {
  if (other === undefined || other.length > MAX_COLUMNS) return text;
  const [tokens, otherTokens] = [text, other].map((line) => line.match(/\w+|[^]/gu) ?? []);
  const maxShared = Math.min(tokens.length, otherTokens.length);
  let head = 0, tail = 0;
  while (head < maxShared && tokens[head] === otherTokens[head]) head++;
  while (head + tail < maxShared && tokens.at(-1 - tail) === otherTokens.at(-1 - tail)) tail++;
  const [start, middle, end] = [tokens.slice(0, head), tokens.slice(head, tokens.length - tail), tokens.slice(tokens.length - tail)].map((words) => words.join(""));
  return (start + end).trim() ? [start, middle && h("mark", middle), end] : text;
}
