package auth

import (
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
)

// Any unauthenticated peer can request pairing, so requests are bounded in number
// and age, and are stored only in memory.
const (
	maxPendingRequests = 100
	pendingTTL         = time.Hour
)

// A pendingQueue contains the pairing requests that wait for the owner, oldest first.
type pendingQueue struct {
	mu       sync.Mutex // guards requests
	requests []*api.Pairing
}

func (q *pendingQueue) add(declared *api.Pairing) (id string, isNew bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.deleteExpiredLocked()
	request := proto.CloneOf(declared)
	request.State = statePending
	countByPeer := map[string]int{}
	for _, existing := range q.requests {
		request.Id, request.TimeMs = existing.GetId(), existing.GetTimeMs()
		if proto.Equal(request, existing) {
			return existing.GetId(), false
		}
		countByPeer[existing.GetPeer()]++
	}
	if len(q.requests) == maxPendingRequests {
		// Evict the oldest request of the peer with the most, so that a flood evicts only itself.
		oldest := slices.MaxFunc(q.requests, func(a, b *api.Pairing) int { return countByPeer[a.GetPeer()] - countByPeer[b.GetPeer()] })
		q.requests = slices.DeleteFunc(q.requests, func(p *api.Pairing) bool { return p == oldest })
	}
	request.Id, request.TimeMs = api.NewID(), time.Now().UnixMilli()
	q.requests = append(q.requests, request)
	return request.GetId(), true
}

func (q *pendingQueue) list() []*api.Pairing {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.deleteExpiredLocked()
	return slices.Clone(q.requests)
}

func (q *pendingQueue) remove(request *api.Pairing) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.requests = slices.DeleteFunc(q.requests, func(p *api.Pairing) bool { return p == request })
}

func (q *pendingQueue) deleteExpiredLocked() {
	q.requests = slices.DeleteFunc(q.requests, func(p *api.Pairing) bool {
		return time.Since(time.UnixMilli(p.GetTimeMs())) > pendingTTL
	})
}
