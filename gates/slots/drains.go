package slots

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Anybody is the user of a drain that is open to all.
const Anybody = ""

// BeginDrain records that user has been let in to drain a node that somebody else cordoned. It is
// no claim, since that would keep the one who cordoned off the host.
func (s *Store) BeginDrain(ctx context.Context, user string, node *corev1.Node) error {
	if err := s.ledger.update(ctx, func(l ledger) { l.beginDrain(user, node, s.observed, now()) }); err != nil {
		return fmt.Errorf("recording the drain of %s: %w", node.Name, err)
	}
	return nil
}

// HasBegunDrain is true from BeginDrain until that cordon is lifted, and for a day at most. It answers from memory: see Refresh.
func (s *Store) HasBegunDrain(user, node string) bool {
	l := s.ledger.cached()
	return l.hasBegunDrain(node, user, s.observed, now()) || l.hasBegunDrain(node, Anybody, s.observed, now())
}
