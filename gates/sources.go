package gates

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// watchedCondition is a kind of gate whose data is the cluster's own objects.
type watchedCondition interface {
	condition
	digest(v *view) reading
}

// view is the part of the cluster that one gate sees. Lists are sorted.
type view struct {
	now         time.Time
	nodes       []*corev1.Node
	pods        []*corev1.Pod
	daemonSets  []*appsv1.DaemonSet
	drainTaints []string
	// history is nil until it has been loaded.
	history      History
	historyError string
}

// source is a watch or a poll.
type source interface {
	run(ctx context.Context)
	// answered tells whether it has given data or an error yet.
	answered() bool
}

// sources holds what the policy needs, and shares a watch between gates.
type sources struct {
	env   *environment
	dirty signal

	nodes      *feed[*corev1.Node]
	pods       map[podScope]*feed[*corev1.Pod]
	daemonSets map[string]*feed[*appsv1.DaemonSet]
	pollers    map[string]*poller
	byGate     map[string]gateSources

	// last dates the obstacles whose source does not.
	last Readings

	wanted  map[source]bool
	running map[source]context.CancelFunc
}

// gateSources are those that one gate uses besides the nodes.
type gateSources struct {
	pods       *feed[*corev1.Pod]
	daemonSets *feed[*appsv1.DaemonSet]
	poller     *poller
}

func newSources(env *environment, dirty signal) *sources {
	return &sources{env: env, dirty: dirty, nodes: newNodeFeed(env, dirty), running: map[source]context.CancelFunc{}}
}

// follow works out the sources of a policy, keeping those that already exist.
func (s *sources) follow(policy *Policy) {
	old := *s
	s.pods, s.daemonSets = map[podScope]*feed[*corev1.Pod]{}, map[string]*feed[*appsv1.DaemonSet]{}
	s.pollers, s.byGate, s.wanted = map[string]*poller{}, map[string]gateSources{}, map[source]bool{s.nodes: true}
	for i := range policy.Gates {
		gate := &policy.Gates[i]
		var own gateSources
		switch c := gate.entry().condition.(type) {
		case polledCondition:
			own.poller = want(s, s.pollers, old.pollers, gate.fingerprint(), newPoller(s.env, s.dirty, c))
		case interface{ scope() podScope }:
			own.pods = want(s, s.pods, old.pods, c.scope(), newPodFeed(s.env, s.dirty, c.scope()))
		}
		if g := gate.PodsReady; g != nil {
			own.daemonSets = want(s, s.daemonSets, old.daemonSets, g.Namespace, newDaemonSetFeed(s.env, s.dirty, g.Namespace))
		}
		s.byGate[gate.Name] = own
	}
}

func want[K comparable, S interface {
	comparable
	source
}](s *sources, current, old map[K]S, key K, fresh S) S {
	current[key] = cmp.Or(current[key], old[key], fresh)
	s.wanted[current[key]] = true
	return current[key]
}

// start runs the wanted sources and stops the others.
func (s *sources) start(ctx context.Context, running *sync.WaitGroup) {
	for src, stop := range s.running {
		if !s.wanted[src] {
			stop()
			delete(s.running, src)
		}
	}
	for src := range s.wanted {
		if s.running[src] == nil {
			own, stop := context.WithCancel(ctx)
			s.running[src] = stop
			running.Go(func() { src.run(own) })
		}
	}
}

func (s *sources) answered() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(s.wanted)), func(src source) bool { return !src.answered() })
}

// read digests every gate's data, and returns the nodes that it went by.
func (s *sources) read(policy *Policy, recorder *recorder, now time.Time) (Readings, []*corev1.Node) {
	nodes, status := s.nodes.list(now)
	cluster := view{now: now, nodes: nodes, drainTaints: s.env.DrainTaints}
	if !status.at.IsZero() {
		cluster.history, cluster.historyError = recorder.observe(nodes, status.version, now)
	}
	readings := Readings{}
	for i := range policy.Gates {
		gate := &policy.Gates[i]
		var r reading
		switch c := gate.entry().condition.(type) {
		case polledCondition:
			r = s.byGate[gate.Name].poller.latest()
		case watchedCondition:
			r = s.byGate[gate.Name].digest(c, cluster, status)
		default:
			continue
		}
		r.Spec = gate.spec
		r.Obstacles = r.Obstacles.dated(s.last[gate.Name].Obstacles, now)
		readings[gate.Name] = r
	}
	s.last = readings
	return readings, nodes
}

// digest gives a reading that is as old as the oldest watch that it rests on.
func (own gateSources) digest(c watchedCondition, v view, oldest feedStatus) reading {
	var status feedStatus
	if own.pods != nil {
		v.pods, status = own.pods.list(v.now)
		oldest = oldest.orOlder(status)
	}
	if own.daemonSets != nil {
		v.daemonSets, status = own.daemonSets.list(v.now)
		oldest = oldest.orOlder(status)
	}
	r := reading{Error: oldest.failure}
	if oldest.failure == "" && !oldest.at.IsZero() {
		r = c.digest(&v)
	}
	r.At = oldest.at
	return r
}
