package gates

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates/internal/history"
	"github.com/nodegate/nodegate/gates/internal/watchcache"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/sleep"
)

// watchedCondition is a kind of gate whose data is the cluster's own objects. It sees the nodes.
// With a method scope it sees those pods too, and with daemonSetNamespace those DaemonSets.
type watchedCondition interface {
	Condition
	// summarize runs when the cluster changes.
	summarize(v *view) data
}

// source is a watch or a poll.
type source interface {
	Run(ctx context.Context)
	// Answered tells whether it has given data or an error yet.
	Answered() bool
}

// sources holds what the policy needs, and shares a watch between gates.
type sources struct {
	env *environment

	nodes      *watchcache.Cache[*corev1.Node]
	pods       map[podScope]*watchcache.Cache[*corev1.Pod]
	daemonSets map[string]*watchcache.Cache[*appsv1.DaemonSet]
	pollers    map[string]*poller
	objects    map[string]*objectWatch
	record     *recordSource
	byGate     map[string]gateSources

	facts kube.Memo[nodeFacts]
	// last dates the obstacles whose source does not.
	last map[string]data

	wanted  map[source]bool
	running map[source]context.CancelFunc
}

// gateSources are those that one gate uses besides the nodes.
type gateSources struct {
	pods       *watchcache.Cache[*corev1.Pod]
	daemonSets *watchcache.Cache[*appsv1.DaemonSet]
	poller     *poller
	objects    *objectWatch
}

func newSources(env *environment) *sources {
	return &sources{
		env: env, running: map[source]context.CancelFunc{},
		nodes: watchcache.New(env.watchOptions(), "nodes", env.client.CoreV1().Nodes(), watchcache.Selector{}, trimNode),
	}
}

// follow works out the sources of a policy, keeping those that already exist.
func (s *sources) follow(policy *Policy) {
	old := *s
	s.pods, s.daemonSets = map[podScope]*watchcache.Cache[*corev1.Pod]{}, map[string]*watchcache.Cache[*appsv1.DaemonSet]{}
	s.pollers, s.byGate, s.wanted = map[string]*poller{}, map[string]gateSources{}, map[source]bool{s.nodes: true}
	s.objects, s.record = map[string]*objectWatch{}, nil
	for i := range policy.Gates {
		gate := &policy.Gates[i]
		var own gateSources
		if _, ok := gate.Condition.(recordedCondition); ok {
			s.record = cmp.Or(s.record, old.record, newRecordSource(s.env))
			s.wanted[s.record] = true
		}
		if c, ok := gate.Condition.(polledCondition); ok {
			own.poller = want(s, s.pollers, old.pollers, gate.hash(), &poller{env: s.env, pace: c.pace(), poll: c.newPoll(s.env)})
		}
		if c, ok := gate.Condition.(*Objects); ok {
			own.objects = want(s, s.objects, old.objects, gate.hash(), newObjectWatch(s.env, c))
		}
		if c, ok := gate.Condition.(interface{ scope() podScope }); ok {
			pods := s.env.client.CoreV1().Pods(c.scope().namespace)
			own.pods = want(s, s.pods, old.pods, c.scope(), watchcache.New(s.env.watchOptions(), "pods", pods, watchcache.Selector{Labels: c.scope().selector}, trimPod))
		}
		if c, ok := gate.Condition.(interface{ daemonSetNamespace() string }); ok {
			sets := s.env.client.AppsV1().DaemonSets(c.daemonSetNamespace())
			own.daemonSets = want(s, s.daemonSets, old.daemonSets, c.daemonSetNamespace(), watchcache.New(s.env.watchOptions(), "DaemonSets", sets, watchcache.Selector{}, trimDaemonSet))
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
			running.Go(func() { src.Run(own) })
		}
	}
}

func (s *sources) answered() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(s.wanted)), func(src source) bool { return !src.Answered() })
}

// read summarizes the cluster for every gate.
func (s *sources) read(policy *Policy, recorder *history.Recorder, now time.Time) *publication {
	nodes, status := s.nodes.List(now)
	cluster := newView(nodes, &s.facts, s.env.DrainTaints, now)
	if !status.At.IsZero() {
		cluster.history, cluster.historyError = recorder.Observe(nodes, status.Version, now)
	}
	all := map[string]data{}
	for i := range policy.Gates {
		gate := &policy.Gates[i]
		var d data
		switch c := gate.Condition.(type) {
		case polledCondition:
			d = s.byGate[gate.Name].poller.latest()
		case *Objects:
			d = s.byGate[gate.Name].objects.latest(now)
		case recordedCondition:
			d = s.record.summarize(c, &cluster, status)
		case watchedCondition:
			d = s.byGate[gate.Name].summarize(c, cluster, status)
		default:
			continue
		}
		d.Hash, d.Obstacles = gate.hash(), d.Obstacles.Dated(s.last[gate.Name].Obstacles, now)
		all[gate.Name] = d
	}
	s.last = all
	return &publication{policy: policy, snapshot: &Snapshot{DrainTaints: s.env.DrainTaints, data: all}, nodes: nodes, nodesVersion: status.Version}
}

// summarize gives data that is as old as the oldest watch that it rests on.
func (own gateSources) summarize(c watchedCondition, v view, worst watchcache.Status) (d data) {
	var status watchcache.Status
	if own.pods != nil {
		v.pods, status = own.pods.List(v.now)
		worst = worst.Worse(status)
	}
	if own.daemonSets != nil {
		v.daemonSets, status = own.daemonSets.List(v.now)
		worst = worst.Worse(status)
	}
	if worst.Failure != "" {
		d = unreadable("%s", worst.Failure)
	} else if !worst.At.IsZero() {
		d = c.summarize(&v)
	}
	d.At = worst.At
	return d
}

// Polling sets the pace of a gate that asks another system.
type Polling struct {
	// Interval is the pause between two reads. The default is 5s.
	Interval Duration `json:"interval,omitzero"`
	// Timeout bounds one read. The default is 10s.
	Timeout Duration `json:"timeout,omitzero"`
}

const (
	defaultInterval = 5 * time.Second
	defaultTimeout  = 10 * time.Second
	shortestPace    = Duration(100 * time.Millisecond)
	longestPace     = Duration(10 * time.Minute)
)

func (p Polling) pace() Polling           { return p }
func (p Polling) interval() time.Duration { return cmp.Or(time.Duration(p.Interval), defaultInterval) }
func (p Polling) timeout() time.Duration  { return cmp.Or(time.Duration(p.Timeout), defaultTimeout) }

func (p Polling) validate(at decode.Field) {
	check := func(name string, d Duration) {
		if d != 0 && (d < shortestPace || d > longestPace) {
			at.Child(name).Problem("must be between %s and %s", shortestPace, longestPace)
		}
	}
	check("interval", p.Interval)
	check("timeout", p.Timeout)
}

// polledCondition is a kind of gate whose data comes from asking another system.
type polledCondition interface {
	Condition
	pace() Polling
	newPoll(env *environment) poll
}

// poll reads once. It may remember earlier reads, and is never called twice at a time.
type poll func(ctx context.Context) data

type poller struct {
	env  *environment
	pace Polling
	poll poll
	last atomic.Pointer[data]
}

func (p *poller) Run(ctx context.Context) {
	for ctx.Err() == nil {
		p.pollOnce(ctx)
		_ = sleep.For(ctx, p.pace.interval())
	}
}

func (p *poller) pollOnce(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, p.pace.timeout())
	defer cancel()
	asked := p.env.Clock.Now()
	d := p.poll(bounded)
	d.At = asked
	if ctx.Err() == nil {
		p.last.Store(&d)
		p.env.changed.Send()
	}
}

func (p *poller) Answered() bool { return p.last.Load() != nil }

func (p *poller) latest() data { return *cmp.Or(p.last.Load(), &data{}) }
