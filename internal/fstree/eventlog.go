package fstree

// maxLoggedEvents bounds an EventLog between two calls of Drain.
const maxLoggedEvents = 1 << 14

// An Event is one change to a directory entry.
type Event struct {
	Path string
	// IsNew means that the entry was created, or that another was renamed to it.
	IsNew bool
	IsDir bool
}

// An EventLog collects the events of a Tree. Unlike a Subscription, it includes entries that
// existed only between two barriers.
type EventLog struct {
	tree    *Tree
	scanner *scanner
	// tree.mu guards events and hasGap.
	events []Event
	hasGap bool
}

// OpenEventLog starts to collect events. The caller must close the log.
func (t *Tree) OpenEventLog() (*EventLog, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.beginBarrierLocked(); err != nil {
		return nil, err
	}
	log := &EventLog{tree: t, scanner: t.scanner}
	t.scanner.eventLogs[log] = struct{}{}
	return log, nil
}

// Drain returns the events since the previous call. isComplete is false if any may have been missed,
// other than in a directory that is new, unreadable or not yet scanned.
func (l *EventLog) Drain() (events []Event, isComplete bool) {
	t := l.tree
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.scanner != l.scanner || l.scanner.watcher == nil {
		return nil, false
	}
	l.scanner.drainEvents()
	events, l.events = l.events, nil
	return events, !l.hasGap && !l.scanner.queue.hasUnwatchedDir()
}

// Close stops collecting events.
func (l *EventLog) Close() {
	l.tree.mu.Lock()
	defer l.tree.mu.Unlock()
	delete(l.scanner.eventLogs, l)
}

func (l *EventLog) addLocked(event Event) {
	if len(l.events) == maxLoggedEvents {
		l.hasGap = true
		return
	}
	l.events = append(l.events, event)
}
