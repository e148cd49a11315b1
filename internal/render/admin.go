package render

import (
	"cmp"
	"strings"
	"time"

	"belay/api"
	"belay/internal/text"
)

func (r adminRenderer) writeHealth(reply *api.HealthResponse) {
	uptime := (time.Duration(reply.GetUptimeMs()) * time.Millisecond).Round(time.Second)
	r.writeLine("belay %s is %s: process %d, up %v, %s in flight, state %s", reply.GetVersion(), reply.GetStatus(),
		reply.GetPid(), uptime, pluralize(reply.GetCalls(), "call"), reply.GetStateId())
	if reply.StateBytes != nil {
		r.writeLine("the state directory takes %s on disk", formatMegabytes(reply.GetStateBytes()))
	}
	if reply.GetStatus() == "degraded" {
		r.writeNote("its config file is invalid; `belay doctor` on its machine names the line")
	}
	for _, workspace := range reply.GetWorkspaces() {
		r.writeLine("\nworkspace %s", r.colorize(yellow, workspace.GetId()))
		for _, root := range workspace.GetRoots() {
			r.writeLine("  %s", api.ShowPath(root))
		}
		r.writeLine("  %s", formatIndexStatus(workspace.GetIndex()))
		if usage := workspace.GetUsage(); usage != nil {
			r.writeLine("  %s on disk, of which history takes %s", formatMegabytes(usage.GetBytes()), formatMegabytes(usage.GetHistoryBytes()))
			r.writeQuotaNote(workspace.GetRoots(), usage)
		}
	}
}

func (r adminRenderer) writePairings(reply *api.ListPairingsResponse) {
	if len(reply.GetPairings()) == 0 {
		r.writeNote("no client is paired or pending; a client requests pairing with `belay pair request --server URL`")
	}
	for _, pairing := range reply.GetPairings() {
		r.writePairing(pairing)
	}
}

func (r adminRenderer) writePairing(pairing *api.Pairing) {
	title := text.Escape(strings.TrimSpace(pairing.GetState() + " " + pairing.GetClient()))
	r.writeLine("%s %s, %s, from %s", r.colorize(yellow, text.Escape(pairing.GetId())), r.colorize(bold, title),
		time.UnixMilli(pairing.GetTimeMs()).Format(time.DateTime), text.Escape(cmp.Or(pairing.GetPeer(), "the policy file")))
	var labels []string
	for _, label := range [][2]string{
		{"name", pairing.GetName()}, {"kind", pairing.GetKind()}, {"mac", pairing.GetMac()},
		{"hardware_id", pairing.GetHardwareId()}, {"browser_fingerprint", pairing.GetBrowserFingerprint()},
	} {
		if label[1] != "" {
			labels = append(labels, label[0]+"="+quoteIfNeeded(label[1]))
		}
	}
	if labels != nil {
		r.writeLine("  declares %s", text.Escape(strings.Join(labels, " ")))
	}
}

// writePairingToken writes only the token to the body, so that it can be piped.
func (r adminRenderer) writePairingToken(reply *api.ApprovePairingResponse) {
	r.writeLine("%s", text.Escape(reply.GetToken()))
	r.writeNote("this token is shown once; give it to the client as BELAY_TOKEN")
	r.writeNote("it has only what %s grants to id = %q", api.ShowPath(reply.GetPolicy()), reply.GetClient())
}
