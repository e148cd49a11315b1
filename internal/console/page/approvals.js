// The approvals view: pending approval requests, stored grants and pairing requests.

import { renderPreview } from "./diff.js";
import { capitalize, confirmAction, createBadge, createButton, createDefinitionList, createEmptyState, createNotice, getBaseName, h, openDialog, renderTime, setChildren, showToast } from "./dom.js";
import { mountGrants } from "./grants.js";

const commandKinds = { command: "run in the sandbox:", "host-command": "run outside the sandbox, with all your permissions:" };
const scopes = { once: "once", session: "for this session", workspace: "for this workspace" };

// CLICK_GUARD_MS is how long approving clicks are ignored after the cards change, so that a click meant for
// one card cannot hit another that has just moved under the pointer.
const CLICK_GUARD_MS = 500;

export function mountApprovals(container, context) {
  const [approvalList, grantList, pairingList] = [h("div.stack"), h("div.stack"), h("div.stack")];
  const loadGrants = mountGrants(grantList, context);
  setChildren(container, h("div.column", h("h1", "Approvals"), approvalList, h("h1", "Grants and denials"), grantList, h("h1", "Paired clients"), pairingList));
  let cards = new Map(), changedAt = 0, lastActivityKey;
  const guardClick = (action) => () => (Date.now() - changedAt > CLICK_GUARD_MS ? action() : showToast(createNotice("warn", "The list has just changed. Review it, then click again.")));

  return ({ approvals, pairings, changes }) => {
    const activityKey = `${changes} ${approvals.map(({ id }) => id)}`;
    if (activityKey !== lastActivityKey) loadGrants();
    lastActivityKey = activityKey;
    const keys = [...approvals, ...pairings].map((item) => JSON.stringify(item));
    if (changedAt && keys.join() === [...cards.keys()].join()) return;
    // Reuse unchanged cards, to preserve their form state.
    const factories = [...approvals.map((item) => () => renderApproval(item, context, guardClick)), ...pairings.map((item) => () => renderPairing(item, context, guardClick))];
    cards = new Map(keys.map((key, i) => [key, cards.get(key) ?? factories[i]()]));
    changedAt = Date.now();
    const all = [...cards.values()];
    setChildren(approvalList, approvals.length ? all.slice(0, approvals.length) : createEmptyState("No pending approvals", "When an agent needs access that its policy does not allow, the request appears here."));
    setChildren(pairingList, pairings.length ? all.slice(approvals.length) : createEmptyState("No client is paired", "Another machine asks with ", h("code", "belay pair request --server URL"), "."));
  };
}

// j and k focus a card; Tab then moves to its buttons.
const createCard = (id, ...children) => h("article.card", { tabindex: -1, "data-key": id }, children);

function renderApproval(approval, context, guardClick) {
  const { id, targets, reason, full_command, merged_commands, preview, held } = approval;
  const scope = h("select", { "aria-label": "Scope of the decision", "data-key": `scope ${id}` },
    Object.entries(scopes).map(([value, label]) => h("option", { value, selected: value === approval.usual_scope }, capitalize(label))));
  // The description of a command target quotes the command on one line, so full_command replaces it.
  const isOneCommand = full_command && targets.filter(({ kind }) => commandKinds[kind]).length === 1;
  async function submitDecision(request, outcome) {
    await context.mutate("AnswerApproval", { id, ...request });
    showToast(createNotice("good", outcome));
  }
  return createCard(id,
    h("div.heading", h("h2", h("span.tool", approval.tool), "asks to"), held && createBadge("a command is waiting", "warn")),
    h("ul.targets", targets.map(({ kind, description }) => h("li", h("code", (isOneCommand && commandKinds[kind]) || description)))),
    full_command && h("pre.command", full_command),
    merged_commands.length && [h("p", "It also covers these earlier commands:"), merged_commands.map((command) => h("pre.command", command))],
    reason && h("p", capitalize(reason)),
    preview && renderPreview(preview),
    h("footer",
      createDefinitionList({ Workspace: h("span", { title: approval.root }, getBaseName(approval.root)), Client: approval.client, Session: approval.session, Expires: renderTime(approval.expires_ms) }),
      h("div.actions",
        createButton("Deny", "", () => submitDecision({ answer: "deny", scope: scope.value }, `Denied ${scopes[scope.value]}.`), `deny ${id}`),
        scope,
        createButton("Approve", "primary", guardClick(() => submitDecision({ answer: "approve", scope: scope.value }, `Approved ${scopes[scope.value]}.`)), `approve ${id}`))));
}

function renderPairing(request, context, guardClick) {
  const { id, state, client } = request;
  const name = h("input", { placeholder: id, "data-key": `name ${id}`, spellcheck: "false" });
  const approve = async () => showToken(await context.mutate("ApprovePairing", { id, client: name.value }));
  const revoke = () => context.mutate("RevokePairing", { id: client || id });
  const confirmRevoke = () => confirmAction(`Revoke ${client}?`, h("p", "Its token stops working at once. To connect again, it must be paired again."), "Revoke", revoke);
  return createCard(id,
    h("div.heading", h("h2", client || `Request ${id}`), createBadge(state, { pending: "warn", approved: "good" }[state])),
    state === "pending" && h("p", "The client chose all of these labels but its address. Compare the request's id with the one that it shows."),
    h("footer",
      createDefinitionList({
        Address: request.peer, Name: request.name, Kind: request.kind, MAC: request.mac,
        Hardware: request.hardware_id, Browser: request.browser_fingerprint, Since: request.time_ms && renderTime(request.time_ms),
      }),
      state === "pending" && h("div.actions",
        createButton("Reject", "", revoke, `reject ${id}`),
        h("label", h("small", "Its id in the policy file"), name),
        createButton("Pair", "primary", guardClick(approve), `pair ${id}`)),
      state === "approved" && h("div.actions", createButton("Revoke…", "danger", confirmRevoke, `revoke ${client}`))));
}

function showToken({ client, token, policy }) {
  const copy = () => navigator.clipboard.writeText(token).then(() => showToast(createNotice("good", "Copied.")));
  openDialog(`Paired ${client}`, h("div.stack",
    h("p", "Give this token to the client as ", h("code", "BELAY_TOKEN"), ". It is shown only now."),
    h("pre.token", token),
    h("p", "It has only what ", h("code", policy), " grants to ", h("code", `id = "${client}"`), ".")), createButton("Copy", "primary", copy));
}
