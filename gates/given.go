package gates

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodegate/nodegate/gates/internal/alerts"
	"github.com/nodegate/nodegate/gates/internal/expression"
	"github.com/nodegate/nodegate/gates/internal/history"
)

// Given is a cluster as plain data, for deciding with no cluster at all. What it leaves out is
// unknown: a nil list says nothing, and an empty one says that there are none.
type Given struct {
	Nodes      []*corev1.Node
	Pods       []*corev1.Pod
	DaemonSets []*appsv1.DaemonSet
	// Objects are those that gates of that kind see. None names the resources of which there is no object.
	Objects []*unstructured.Unstructured
	None    []Resource
	// ObjectsSince is when the objects became as they are. Zero is long ago.
	ObjectsSince time.Time
	// Alerts are the series of ALERTS, whose rules are taken to be evaluated.
	Alerts []model.LabelSet
	// Samples are the values that each promql gate's query gives, by the gate's name.
	Samples map[string][]float64
	// States says how some gates answer, whatever their data.
	States map[string]State
}

// Offline makes snapshots for one policy. It remembers what it has judged, so objects must not change. It is not safe for concurrent use.
type Offline struct {
	policy *Policy
	tests  map[*Objects]expression.Test
	judged map[judgement]judged
}

type judgement struct {
	gate   *Objects
	object *unstructured.Unstructured
}

// NewOffline compiles the policy's expressions.
func NewOffline(policy *Policy) (*Offline, error) {
	o := &Offline{policy: policy, tests: map[*Objects]expression.Test{}, judged: map[judgement]judged{}}
	for _, gate := range policy.Gates {
		if objects, is := gate.Condition.(*Objects); is {
			test, err := objects.compile()
			if err != nil {
				return nil, fmt.Errorf("gate %s: %w", gate.Name, err)
			}
			o.tests[objects] = test
		}
	}
	return o, nil
}

// Snapshot is what a [Collector] would make of that cluster at that time.
func (o *Offline) Snapshot(given *Given, now time.Time) *Snapshot {
	nodes := mapped(given.Nodes, trimNode)
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	cluster := newView(nodes, &kube.Memo[nodeFacts]{}, nil, now)
	snapshot := &Snapshot{data: make(map[string]data, len(o.policy.Gates))}
	for i := range o.policy.Gates {
		gate := &o.policy.Gates[i]
		var d data
		if state, isStated := given.States[gate.Name]; isStated {
			d.stated = &Result{State: state, Evidence: "given as " + string(state)}
		} else {
			d = o.summarize(gate, given, cluster)
		}
		d.Hash, d.At = gate.hash(), now
		snapshot.data[gate.Name] = d
	}
	return snapshot
}

func mapped[T any](list []T, change func(T) T) []T {
	changed := make([]T, len(list))
	for i := range list {
		changed[i] = change(list[i])
	}
	return changed
}

func notGiven(what string) data { return unreadable("the case gives no %s", what) }

func (o *Offline) summarize(gate *Gate, given *Given, v view) data {
	switch c := gate.Condition.(type) {
	case *Windows:
		return data{}
	case *Objects:
		return o.summarizeObjects(c, given)
	case *Alerts:
		if given.Alerts == nil {
			return notGiven("alerts")
		}
		return dataOfAlerts(alerts.Judge(c.selection(v.now), given.Alerts))
	case *PromQL:
		values, isGiven := given.Samples[gate.Name]
		if !isGiven {
			return notGiven("samples for it")
		}
		survey := c.newSurvey()
		for _, value := range values {
			survey.add(&model.Sample{Value: model.SampleValue(value)})
		}
		return survey.data()
	case watchedCondition:
		return given.summarizeWatched(c, v)
	}
	return notGiven("state for it")
}

func (g *Given) summarizeWatched(c watchedCondition, v view) data {
	if g.Nodes == nil {
		return notGiven("nodes")
	}
	if _, is := c.(*Soak); is {
		v.history = history.History{}.After(v.nodes, v.now)
	}
	selector := Selector{}
	switch c := c.(type) {
	case *PodsReady:
		selector = c.Selector
	case *NoPods:
		selector = c.Selector
	}
	scoped, seesPods := c.(interface{ scope() podScope })
	if !seesPods {
		return c.summarize(&v)
	}
	if g.Pods == nil {
		return notGiven("pods")
	}
	inScope := func(namespace string) bool {
		return scoped.scope().namespace == "" || scoped.scope().namespace == namespace
	}
	for _, pod := range g.Pods {
		if inScope(pod.Namespace) && selector.Matches(pod.Labels) {
			v.pods = append(v.pods, trimPod(pod))
		}
	}
	if _, seesDaemonSets := c.(*PodsReady); seesDaemonSets && g.DaemonSets == nil && slices.ContainsFunc(v.pods, isDaemon) {
		return notGiven("daemonsets, which tell whether a pod is missing")
	}
	v.daemonSets = slices.DeleteFunc(slices.Clone(g.DaemonSets), func(set *appsv1.DaemonSet) bool { return !inScope(set.Namespace) })
	return c.summarize(&v)
}

func (o *Offline) summarizeObjects(gate *Objects, given *Given) data {
	isGiven := slices.ContainsFunc(given.None, func(r Resource) bool { return r.Resource == gate.Resource.Resource && r.Group == gate.Resource.Group })
	var selected []judged
	for _, object := range given.Objects {
		if !gate.Resource.Includes(object.GroupVersionKind()) {
			continue
		}
		if isGiven = true; gate.Namespace != "" && object.GetNamespace() == "" {
			return unreadable("%s %s is in no namespace", gate.Resource, object.GetName())
		}
		if gate.Namespace != "" && gate.Namespace != object.GetNamespace() || !gate.Selector.IsZero() && !gate.Selector.Matches(object.GetLabels()) {
			continue
		}
		key := judgement{gate, object}
		if _, isKnown := o.judged[key]; !isKnown {
			o.judged[key] = judge(object, o.tests[gate])
		}
		selected = append(selected, o.judged[key])
	}
	if !isGiven {
		return notGiven(gate.Resource.String())
	}
	return gate.summarizeJudged(selected, given.ObjectsSince)
}
