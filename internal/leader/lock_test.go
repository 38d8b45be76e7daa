package leader

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// lease is a compare-and-swap record, as the API server keeps it.
type lease = atomic.Pointer[resourcelock.LeaderElectionRecord]

// candidate is one process, whose link to the lease can be cut.
type candidate struct {
	resourcelock.Interface
	name         string
	lease        *lease
	seen         *resourcelock.LeaderElectionRecord
	cut, leading atomic.Bool
	lock         *Lock
}

var errCut = errors.New("connection refused")

func (c *candidate) Identity() string   { return c.name }
func (c *candidate) Describe() string   { return c.name }
func (c *candidate) RecordEvent(string) {}

func (c *candidate) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if c.cut.Load() {
		return nil, nil, errCut
	}
	c.seen = c.lease.Load()
	return new(*c.seen), []byte(c.seen.HolderIdentity + c.seen.RenewTime.String()), nil
}

func (c *candidate) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	if c.cut.Load() {
		return errCut
	}
	if !c.lease.CompareAndSwap(c.seen, &record) {
		return apierrors.NewConflict(coordinationv1.Resource("leases"), "nodegate", nil)
	}
	c.seen = &record
	return nil
}

func (c *candidate) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, nil
}

func (c *candidate) may(method string) bool {
	response, err := c.lock.Fence(c).RoundTrip(httptest.NewRequestWithContext(context.Background(), method, "/", nil))
	return err == nil && response.Body.Close() == nil
}

// elect starts a leader and a follower. Time is simulated, so sleeping is free.
func elect(t *testing.T) (first, second *candidate) {
	shared := &lease{}
	shared.Store(&resourcelock.LeaderElectionRecord{})
	start := func(name string) *candidate {
		c := &candidate{name: name, lease: shared}
		c.lock = &Lock{Interface: c}
		go leaderelection.RunOrDie(t.Context(), leaderelection.LeaderElectionConfig{
			Lock: c.lock, LeaseDuration: LeaseDuration, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(context.Context) { c.leading.Store(true) },
				OnStoppedLeading: func() { c.leading.Store(false) },
			},
		})
		time.Sleep(5 * time.Second)
		return c
	}
	return start("first"), start("second")
}

func TestLeaderKeepsOfficeThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := elect(t)
		first.cut.Store(true)
		second.cut.Store(true)
		time.Sleep(5 * time.Minute)
		second.cut.Store(false)
		time.Sleep(8 * time.Second)
		first.cut.Store(false)
		time.Sleep(time.Minute)

		if !first.leading.Load() || second.leading.Load() || !first.may(http.MethodPut) {
			t.Errorf("first leads: %v, may write: %v; second leads: %v", first.leading.Load(), first.may(http.MethodPut), second.leading.Load())
		}
	})
}

func TestCutOffLeaderStopsWritingBeforeItsSuccessorStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := elect(t)
		first.cut.Store(true)
		for elapsed := range 120 {
			time.Sleep(time.Second)
			first.cut.Store(elapsed < 60)
			if first.lease.Load().HolderIdentity != "first" && first.may(http.MethodPut) {
				t.Fatalf("the old leader may write after %d s", elapsed)
			}
		}
		if first.leading.Load() || !second.leading.Load() || !first.may(http.MethodGet) {
			t.Errorf("first leads: %v, may read: %v; second leads: %v", first.leading.Load(), first.may(http.MethodGet), second.leading.Load())
		}
	})
}
