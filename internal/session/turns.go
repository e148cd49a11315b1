package session

import "belay/internal/policy"

// maxTurns bounds the turns that FromTurn can refer to. A turn that refers to one
// that was evicted, or lost in a restart, has no local effects.
const maxTurns = 4096

// RecordTurn records the turn of a call, which may be nil, and returns the caller.
func (s *Session) RecordTurn(turn *policy.Turn) (policy.Caller, error) {
	if turn == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		return policy.Caller{NeedsTurn: s.record.RequiresTurn || s.record.Parent != ""}, nil
	}
	parentLineage, found := s.findLineage(turn.FromTurn)
	if parent := s.Parent(); !found && parent != nil {
		parentLineage, found = parent.findLineage(turn.FromTurn)
	}
	lineage := turn.DeriveLineage(parentLineage)

	s.mu.Lock()
	requiresTurn := s.record.RequiresTurn
	s.mu.Unlock()
	if !requiresTurn {
		// Persist the flag: otherwise, after a restart, a call without a turn would act as the owner.
		if err := s.updateRecord(func(stored *record) { stored.RequiresTurn = true }); err != nil {
			return policy.Caller{}, err
		}
	}
	if turn.FromTurn != "" && !found {
		return policy.Caller{Turn: turn}, nil
	}
	s.storeLineage(turn.ID, lineage)
	return policy.Caller{Turn: turn, Lineage: &lineage}, nil
}

func (s *Session) findLineage(id string) (policy.Lineage, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lineage, ok := s.turns[id]
	return lineage, ok
}

// storeLineage stores the lineage of a turn. Recording a turn again can only restrict it.
func (s *Session) storeLineage(id string, lineage policy.Lineage) {
	if id == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if previous, ok := s.turns[id]; ok {
		s.turns[id] = previous.Restrict(lineage)
		return
	}
	s.turns[id] = lineage
	s.turnOrder = append(s.turnOrder, id)
	if len(s.turnOrder) > maxTurns {
		delete(s.turns, s.turnOrder[0])
		s.turnOrder = s.turnOrder[1:]
	}
}
