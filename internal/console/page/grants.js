// The list of stored grants and denials.

import { capitalize, coalesce, confirmAction, createBadge, createButton, createEmptyState, getBaseName, h, renderTime, setChildren } from "./dom.js";

// mountGrants returns a function that reloads the list.
export function mountGrants(container, context) {
  let renderedJson;
  const loadGrants = coalesce(container, async () => {
    const { grants } = await context.call("ListGrants");
    if (renderedJson === JSON.stringify(grants)) return;
    renderedJson = JSON.stringify(grants);
    setChildren(container, grants.length ? h("div.paths", grants.map(renderGrant)) : createEmptyState("No grants", "Decisions that last appear here."));
  });

  function renderGrant({ id, target, scope, declined, client, root, expires_ms }) {
    const noun = declined ? "denial" : "grant";
    const consequence = declined ? "The agent can request it again." : "Jobs that run under it are stopped.";
    const remove = () => confirmAction(`Remove this ${noun}?`, [h("code", target.description), h("p", consequence)], "Remove", async () => {
      await context.mutate("RemoveGrant", { id });
      await loadGrants();
    });
    const labels = [scope === "config" ? "in the config file" : scope, root && getBaseName(root), client !== "owner" && client];
    return h("div.grant",
      createBadge(declined ? "denied" : "allowed", declined ? "bad" : "good"),
      h("div", h("code", target.description), h("p.meta", h("span", capitalize(labels.filter(Boolean).join(" · ")), expires_ms && [" · until ", renderTime(expires_ms)]))),
      id && createButton("Remove…", "", remove, `remove ${id}`));
  }

  return loadGrants;
}
