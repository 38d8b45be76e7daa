// Package leader keeps leadership through an outage of the API server.
//
// An ordinary elector gives up, and its process exits, when it cannot renew
// for a few seconds. Upgrading a lone control plane takes the API server away
// for minutes, and the webhook in the same process must answer the moment it is
// back. So a leader that cannot reach its Lease keeps leading but may not
// write, until it has either renewed or learnt of a successor.
package leader

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// LeaseDuration is how long a follower waits for a silent leader.
	LeaseDuration = 15 * time.Second
	// trustFor ends before any follower can have taken over.
	trustFor    = 12 * time.Second
	callTimeout = 4 * time.Second
)

var errUnconfirmed = errors.New("not writing while the leader's lease is unconfirmed")

// Lock wraps a leader-election lock so that only a successor ends leadership.
type Lock struct {
	resourcelock.Interface

	mu sync.Mutex
	// held is the record that we last stored, while we know of no successor.
	held *resourcelock.LeaderElectionRecord
	// renewed is zero until we have led.
	renewed     time.Time
	failedReads int
}

// OnLease returns a Lock on a Lease, which it creates with the given metadata
// if need be. A process that restarts under the same identity leads again at once.
func OnLease(ctx context.Context, client kubernetes.Interface, meta metav1.ObjectMeta, identity string) (*Lock, error) {
	_, err := client.CoordinationV1().Leases(meta.Namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: meta}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("creating Lease %s: %w", meta.Name, err)
	}
	return &Lock{Interface: &resourcelock.LeaseLock{
		LeaseMeta: meta, Client: client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}, nil
}

// Get reads the Lease. A leader that cannot read it sees its own last record.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		if record.HolderIdentity != l.Identity() {
			l.held = nil
		}
		// The elector restarts its wait when these bytes change. After an
		// outage that gives the leader a whole lease in which to renew.
		return record, strconv.AppendInt(raw, int64(l.failedReads), 10), nil
	case unanswered(err) && l.held != nil:
		return new(*l.held), nil, nil
	default:
		l.failedReads++
		return nil, nil, err
	}
}

// Create stores the first record.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.store(ctx, record, l.Interface.Create)
}

// Update renews or takes the Lease. A renewal that gets no answer is no error.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.store(ctx, record, l.Interface.Update)
}

func (l *Lock) store(ctx context.Context, record resourcelock.LeaderElectionRecord,
	write func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	started := time.Now()
	err := write(ctx, record)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && record.HolderIdentity == l.Identity() {
		l.held, l.renewed = &record, started
	}
	if l.held != nil && unanswered(err) {
		return nil
	}
	return err
}

// unanswered reports whether err says nothing about who holds the Lease.
func unanswered(err error) bool {
	return err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err)
}

// Fence returns a transport that refuses writes while another process may have
// taken over from this one. The lock's own client must not use it.
func (l *Lock) Fence(next http.RoundTripper) http.RoundTripper {
	return fence{lock: l, next: next}
}

type fence struct {
	lock *Lock
	next http.RoundTripper
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && f.lock.unconfirmed() {
		return nil, errUnconfirmed
	}
	return f.next.RoundTrip(request)
}

func (l *Lock) unconfirmed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.renewed.IsZero() && time.Since(l.renewed) > trustFor
}
