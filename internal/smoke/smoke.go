// Package smoke is the program in a smoke test's pod. It finds out whether a pod
// on its node can use the cluster's network, and needs no privilege and no token.
package smoke

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/internal/words"
)

// Check is one thing that a smoke test proves.
type Check string

// The kubelet makes the first two checks, and the program the others.
const (
	Pull  Check = "pull"
	Start Check = "start"
	DNS   Check = "dns"
	API   Check = "api"
	Peer  Check = "peer"
)

// Checks lists them in order.
var Checks = []Check{Pull, Start, DNS, API, Peer}

// Results has each check that was made: empty if it passed, and otherwise why not.
type Results map[Check]string

// Label marks the pod.
const Label = "nodegate.dev/smoke-test"

// PeersVariable holds the pod's [Targets.Peers] as JSON.
const PeersVariable = "NODEGATE_PEERS"

// Targets are what the checks try.
type Targets struct {
	// Name is to be resolved, and API is the address of the API server's Service.
	Name, API string
	// Peers are pods on other nodes. Reaching one will do, since a policy may shield any of them.
	Peers []Address
}

// Address is where a pod listens.
type Address struct {
	Pod      string `json:"pod"`
	Node     string `json:"node"`
	HostPort string `json:"address"`
}

const attemptTimeout = 3 * time.Second

// Run makes the checks at once, and tries each again until the context ends.
func Run(ctx context.Context, targets Targets) Results {
	checks := map[Check]func(context.Context) error{
		DNS: func(ctx context.Context) error { return resolve(ctx, targets.Name) },
		API: func(ctx context.Context) error { return reach(ctx, "the API's Service", targets.API) },
	}
	if len(targets.Peers) > 0 {
		checks[Peer] = func(ctx context.Context) error { return reachAny(ctx, targets.Peers) }
	}
	var mu sync.Mutex
	var running sync.WaitGroup
	results := Results{}
	for name, check := range checks {
		running.Go(func() {
			failure := keepTrying(ctx, check)
			mu.Lock()
			defer mu.Unlock()
			results[name] = failure
		})
	}
	running.Wait()
	return results
}

func keepTrying(ctx context.Context, check func(context.Context) error) (failure string) {
	for {
		// The last attempt gets its full time, so that its error is the network's and not the deadline's.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
		err := check(attempt)
		cancel()
		if err == nil {
			return ""
		}
		if sleep.For(ctx, attemptTimeout/6) != nil {
			return err.Error()
		}
	}
}

func resolve(ctx context.Context, name string) error {
	_, err := net.DefaultResolver.LookupHost(ctx, name)
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		// What comes before the cause holds the local port, which differs at each attempt.
		parts := strings.Split(lookup.Err, ": ")
		return fmt.Errorf("cannot resolve %s at %s: %s", name, lookup.Server, parts[len(parts)-1])
	}
	return err
}

func reach(ctx context.Context, what, address string) error {
	connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("cannot reach %s at %s: %w", what, address, words.PlainCause(err))
	}
	return connection.Close()
}

// reachAny returns the error of the first peer if none answers.
func reachAny(ctx context.Context, peers []Address) error {
	ctx, reached := context.WithCancel(ctx)
	defer reached()
	failures := make([]error, len(peers))
	var running sync.WaitGroup
	for i, peer := range peers {
		running.Go(func() {
			failures[i] = reach(ctx, "pod "+peer.Pod+" on "+peer.Node, peer.HostPort)
			if failures[i] == nil {
				reached()
			}
		})
	}
	running.Wait()
	if slices.Contains(failures, nil) {
		return nil
	}
	return failures[0]
}
