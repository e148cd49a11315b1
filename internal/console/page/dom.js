// DOM helpers for the views. Strings enter the page only as text nodes or attribute values.

// Invisible characters and bidirectional controls.
const invisibleChars = /[\0-\x08\x0b-\x1f\x7f-\x9f\u00ad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;

export function escapeInvisible(text) {
  return String(text).replace(invisibleChars, (c) => (c === "\r" ? "\\r" : `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`));
}

// h creates an element from "tag.class.class", optional attributes and event handlers, and children.
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== false && value !== undefined) element.setAttribute(key, value);
  }
  return setChildren(element, children);
}

// setChildren replaces an element's children, omitting falsy ones. Focus moves to the new element with the
// same data-key.
export function setChildren(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
  const nodes = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) nodes.append(child instanceof Node ? child : escapeInvisible(child));
  element.replaceChildren(nodes);
  if (focused) element.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  return element;
}

// createButton returns a button that runs at most one action at a time, and shows its error. It ignores the second click of a double
// click, which could hit a button that the first click rendered.
export function createButton(label, kind, action, key = label) {
  let busy = false;
  async function click({ currentTarget, detail }) {
    if (busy || detail > 1) return;
    currentTarget.ariaBusy = busy = true;
    try {
      await action();
    } catch (error) {
      showToast(createErrorNotice(error));
    }
    currentTarget.ariaBusy = busy = false;
  }
  return h(`button.${kind}`, { type: "button", "data-key": key, click }, label);
}

// createRow returns a list item that the arrow keys can focus.
export const createRow = (key, selected, click, ...children) =>
  h("button.row", { "data-key": key, "aria-current": selected && "true", click }, children);

// createSelectableRow returns a row in a list that always has a selection. Only the selected row is in the tab order.
export const createSelectableRow = (key, selected, ...rest) => Object.assign(createRow(key, selected, ...rest), { tabIndex: selected ? 0 : -1 });

export const createBadge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const createEmptyState = (title, ...hint) => h("div.empty", h("h2", title), h("p", hint));
export const createNotice = (tone, ...children) => h(`div.notice.${tone}`, children);
export const createErrorNotice = (error) => createNotice("bad", h("strong", capitalize(error.message)), error.next_action && h("p", formatInlineCode(error.next_action)));
export const createDefinitionList = (pairs) => h("dl", Object.entries(pairs).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))));

export const formatInlineCode = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const pluralize = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;
export const getBaseName = (path) => path.split(/[\\/]/).findLast(Boolean) ?? path;

export function renderTime(timestamp) {
  const date = new Date(timestamp);
  const today = date.toDateString() === new Date().toDateString();
  const format = today ? { timeStyle: "medium" } : { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, date.toLocaleString([], { ...format, hourCycle: "h23" }));
}

export function formatDuration(ms) {
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 3_600_000 ? `${Math.floor(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

// showToast shows one message at a time: in the open dialog, or else briefly in a corner of the page.
export function showToast(message) {
  const inDialog = document.querySelector("dialog[open] > .message");
  setChildren(inDialog ?? document.querySelector("#toast"), message);
  if (!inDialog) setTimeout(() => message.remove(), message.matches(".bad") ? 12_000 : 4000);
}

export function openDialog(title, body, footer) {
  const element = h("dialog", { "aria-label": title, close: () => element.remove() });
  const close = createButton("Close", "", () => element.close());
  setChildren(element, h("h2", title), h("div.body", body), h("div.message", { role: "status" }), h("footer", close, footer));
  document.body.append(element);
  element.showModal();
  close.focus();
  return element;
}

// confirmAction runs action only after the user presses the button label in a dialog.
export function confirmAction(title, body, label, action) {
  const dialog = openDialog(title, h("div.stack", body), createButton(label, "danger", async () => {
    await action();
    dialog.close();
  }));
}

// coalesce wraps load so that calls made while it runs are merged into one more run. Errors are rendered in
// container.
export function coalesce(container, load) {
  let running, pending;
  return async () => {
    pending = true;
    if (running) return;
    for (running = true; pending; ) {
      pending = false;
      await load().catch((error) => error.name === "AbortError" || setChildren(container, createErrorNotice(error)));
    }
    running = false;
  };
}
