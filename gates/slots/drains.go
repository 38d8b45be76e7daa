package slots

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodegate/nodegate/gates"
)

// Anybody is the user of a drain that is open to all.
const Anybody = ""

// BeginDrain records that a request's user has been let in to drain a node that somebody else cordoned. It is
// no claim, since that would keep the one who cordoned off the host. Of the requests of one drain, one is new.
func (s *Store) BeginDrain(ctx context.Context, request gates.Request) (isNew bool, err error) {
	node := objectOf(request.Node)
	if node == nil {
		return false, errors.New("recording a drain: the request has no Node")
	}
	if err := s.ledger.update(ctx, func(l ledger) { isNew = l.beginDrain(request.User, node, s.observed, now()) }); err != nil {
		return false, fmt.Errorf("recording the drain of %s: %w", node.Name, err)
	}
	return isNew, nil
}

// HasBegunDrain is true from BeginDrain until that cordon is lifted, and for a day at most. It answers from memory: see Refresh.
func (s *Store) HasBegunDrain(user, node string) bool {
	l := s.ledger.cached()
	return l.hasBegunDrain(node, user, s.observed, now()) || l.hasBegunDrain(node, Anybody, s.observed, now())
}
