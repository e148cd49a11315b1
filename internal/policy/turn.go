package policy

import (
	"fmt"
	"slices"
)

// OriginPerson is the origin of an interactive turn. Every other origin is autonomous.
const OriginPerson = "person"

// Turn is a harness's description of the turn that made a call.
type Turn struct {
	ID           string   `json:"id"`
	Origin       string   `json:"origin"`
	Participants []string `json:"participants"`
	// FromTurn is the turn that spawned this continuation or subtask.
	FromTurn   string `json:"from_turn"`
	ApprovedBy string `json:"approved_by"`
}

// Lineage contains the attributes that a turn inherits and passes to the turns it spawns.
type Lineage struct {
	IsInteractive bool
	Participants  []string
}

// DeriveLineage returns the lineage of t. If FromTurn is set, t inherits the origin
// of parent, regardless of t.Origin, and can only add participants.
func (t *Turn) DeriveLineage(parent Lineage) Lineage {
	if t.FromTurn == "" {
		return Lineage{IsInteractive: t.Origin == OriginPerson, Participants: t.Participants}
	}
	return parent.Restrict(Lineage{IsInteractive: true, Participants: t.Participants})
}

// Restrict returns a lineage that allows no more than either.
func (l Lineage) Restrict(other Lineage) Lineage {
	participants := slices.Concat(l.Participants, other.Participants)
	slices.Sort(participants)
	return Lineage{IsInteractive: l.IsInteractive && other.IsInteractive, Participants: slices.Compact(participants)}
}

// Caller contains the inputs that determine whether a call has local effects.
type Caller struct {
	// Turn is nil if the call has no turn header.
	Turn *Turn
	// Lineage is nil if Turn.FromTurn is unknown.
	Lineage *Lineage
	// NeedsTurn is set in a child session, in a session that has had a turn, and for
	// a client with require_turn.
	NeedsTurn bool
}

// NoEffectsReason returns why the call has no local effects, or "" if it has them.
func (c Caller) NoEffectsReason(owners []string) string {
	switch {
	case c.Turn == nil && c.NeedsTurn:
		return "it has no turn, which this session requires"
	case c.Turn == nil:
		return ""
	case c.Lineage == nil:
		return fmt.Sprintf("its from_turn %q is unknown in this session and its parent", c.Turn.FromTurn)
	case !c.Lineage.IsInteractive:
		return "the origin of its turn is not person"
	case len(owners) == 0:
		return "the owners setting is empty"
	}
	participants := c.Lineage.Participants
	if c.Turn.ApprovedBy != "" {
		participants = []string{c.Turn.ApprovedBy}
	}
	if len(participants) == 0 {
		return "its turn has no participants"
	}
	for _, name := range participants {
		if !slices.Contains(owners, name) {
			return fmt.Sprintf("its participant %q is not an owner", name)
		}
	}
	return ""
}
