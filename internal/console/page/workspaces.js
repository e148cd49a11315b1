// The dialog that selects a workspace: a known one, or any directory.

import { call } from "./daemon.js";
import { createBadge, createButton, createErrorNotice, createRow, getBaseName, h, openDialog, pluralize, setChildren, showToast } from "./dom.js";

export function chooseWorkspace(current, onSelect) {
  const [knownList, directoryList] = [h("div.directories.known"), h("div.directories")];
  const showError = (error) => showToast(createErrorNotice(error));
  const path = h("input", { "aria-label": "Directory", spellcheck: "false", keydown: ({ key }) => key === "Enter" && listDirectory(path.value) });

  async function openRoots(...roots) {
    const workspace = await call("OpenWorkspace", { roots });
    modal.close();
    onSelect(workspace);
  }

  async function listKnownWorkspaces() {
    const known = (await call("ListWorkspaces")).workspaces.filter(({ state }) => state === "present").sort((a, b) => b.open - a.open);
    const renderWorkspace = ({ id, roots, open }) => createRow(id, id === current?.id, () => openRoots(...roots).catch(showError),
      h("span.lead", h("strong", getBaseName(roots[0])), h("span.title.muted", roots.join(", ")), open && createBadge("open")));
    setChildren(knownList, known.length ? known.map(renderWorkspace) : h("p.muted", "None yet."));
  }

  async function listDirectory(directory) {
    try {
      const listing = await call("ListAllowedParent", { path: directory ?? (await call("ListAllowedParent")).folders[0] });
      const renderEntry = (label, target) => createRow(target, false, () => listDirectory(target).then(() => directoryList.querySelector(".row")?.focus()), label);
      const hiddenLast = listing.folders.sort((a, b) => getBaseName(a).startsWith(".") - getBaseName(b).startsWith("."));
      const omittedCount = listing.total - listing.folders.length;
      path.value = listing.path;
      setChildren(directoryList, listing.parent && renderEntry(h("span.muted", "↑ Up"), listing.parent), hiddenLast.map((target) => renderEntry(`${getBaseName(target)}/`, target)),
        !listing.total && h("p.muted", "No subdirectories."), omittedCount && h("p.muted", `${pluralize(omittedCount, "more path")}; type a path to open one.`));
    } catch (error) {
      setChildren(directoryList, createErrorNotice(error));
    }
  }

  async function showSystemDialog() {
    const picked = await call("ChooseWorkspaceFolder", { start: path.value });
    if (!picked.canceled) await openRoots(picked.path);
  }

  const modal = openDialog("Open a workspace",
    h("div.stack", h("h3", "Known workspaces"), knownList, h("h3", "Another directory"), path, directoryList),
    [
      current && createButton("Show current in file manager", "", () => call("OpenInFileManager", {}, { workspace: current.id })),
      createButton("System dialog…", "", showSystemDialog),
      createButton("Open this directory", "primary", () => openRoots(path.value)),
    ]);
  listKnownWorkspaces().catch(showError);
  listDirectory(current?.roots[0]);
}
