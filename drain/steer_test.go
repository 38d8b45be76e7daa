package drain_test

import (
	"errors"
	"flag"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/drain"
)

const controlPlane = "node-role.kubernetes.io/control-plane"

var (
	nodeNames = []string{"n1", "n2", "n3.example.test", "n4"}
	// Hostname labels need not equal node names, nor be unique.
	labelKeys   = []string{corev1.LabelHostname, "zone"}
	labelValues = []string{"n1", "n2", "n3"}
)

func drawNodes(t *rapid.T) []*corev1.Node {
	var nodes []*corev1.Node
	for _, name := range nodeNames {
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: drawLabels(t, 2)}})
	}
	return nodes
}

func drawLabels(t *rapid.T, most int) map[string]string {
	return rapid.MapOfN(rapid.SampledFrom(labelKeys), rapid.SampledFrom(labelValues), 0, most).Draw(t, "labels")
}

func requirements(keys, values []string) *rapid.Generator[[]corev1.NodeSelectorRequirement] {
	operators := []corev1.NodeSelectorOperator{corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpIn}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{
			Key:      rapid.SampledFrom(keys).Draw(t, "key"),
			Operator: rapid.SampledFrom(operators).Draw(t, "operator"),
			Values:   []string{rapid.SampledFrom(values).Draw(t, "value")},
		}
	}), 0, 2)
}

func drawSpec(t *rapid.T) *corev1.PodSpec {
	spec := &corev1.PodSpec{NodeSelector: drawLabels(t, 1)}
	terms := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{
			MatchExpressions: requirements(labelKeys, labelValues).Draw(t, "expressions"),
			MatchFields:      requirements([]string{metav1.ObjectNameField}, nodeNames).Draw(t, "fields"),
		}
	}), 0, 3).Draw(t, "terms")
	if len(terms) > 0 {
		spec.Affinity = requiring(terms...)
	}
	return spec
}

func requiring(terms ...corev1.NodeSelectorTerm) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}}
}

func eligible(t *rapid.T, spec *corev1.PodSpec, nodes []*corev1.Node) []string {
	var names []string
	for _, node := range nodes {
		matches, err := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}).Match(node)
		if err != nil {
			t.Fatal(err)
		}
		if matches {
			names = append(names, node.Name)
		}
	}
	return names
}

func TestSteeringRemovesExactlyTheTargetAndIsIdempotent(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		nodes, original := drawNodes(t), drawSpec(t)
		for _, target := range nodeNames {
			checkSteering(t, original, target, nodes)
		}
	})
}

func checkSteering(t *rapid.T, original *corev1.PodSpec, target string, nodes []*corev1.Node) {
	before, spec := eligible(t, original, nodes), original.DeepCopy()
	err := drain.Steer(spec, target, nodes)
	if pinned := slices.Equal(before, []string{target}); pinned != errors.Is(err, drain.ErrPinned) {
		t.Fatalf("eligible for %v, steered from %s: got error %v", before, target, err)
	}
	if err != nil {
		if diff := cmp.Diff(original, spec); diff != "" {
			t.Fatalf("a pinned pod was changed:\n%s", diff)
		}
		return
	}
	want := slices.DeleteFunc(before, func(name string) bool { return name == target })
	if got := eligible(t, spec, nodes); !slices.Equal(got, want) {
		t.Fatalf("steered from %s: eligible for %v, want %v", target, got, want)
	}
	again := spec.DeepCopy()
	if err := drain.Steer(again, target, nodes); err != nil || !cmp.Equal(spec, again) {
		t.Fatalf("steering again gave %v and changed:\n%s", err, cmp.Diff(spec, again))
	}
}

func TestSteeringTellsAPinnedPodByItsSpecAlone(t *testing.T) {
	named := func(name string) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{name}},
		}}
	}
	for name, test := range map[string]struct {
		spec corev1.PodSpec
		want error
	}{
		"bound to the target":   {corev1.PodSpec{NodeName: "n1"}, drain.ErrPinned},
		"bound elsewhere":       {corev1.PodSpec{NodeName: "n2"}, nil},
		"selecting its label":   {corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: "n1"}}, drain.ErrPinned},
		"requiring its name":    {corev1.PodSpec{Affinity: requiring(named("n1"))}, drain.ErrPinned},
		"having an alternative": {corev1.PodSpec{Affinity: requiring(named("n1"), named("n2"))}, nil},
	} {
		if err := drain.Steer(&test.spec, "n1", nil); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestSteeringUsesTheControlPlaneOnlyWhenNoOtherWorkerCanTakeThePod(t *testing.T) {
	taint := func(key string) corev1.NodeSpec {
		return corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}}
	}
	down := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}
	for name, test := range map[string]struct {
		other corev1.Node
		want  bool
	}{
		"a free worker":     {corev1.Node{}, false},
		"a cordoned worker": {corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}, true},
		"a tainted worker":  {corev1.Node{Spec: taint("gpu")}, true},
		"a dead worker":     {corev1.Node{Status: down}, true},
		"a deleted worker":  {corev1.Node{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}, true},
	} {
		test.other.Name = "other"
		nodes := []*corev1.Node{
			{ObjectMeta: metav1.ObjectMeta{Name: "target"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "cp"}, Spec: taint(controlPlane)},
			&test.other,
		}
		var spec corev1.PodSpec
		if err := drain.Steer(&spec, "target", nodes); err != nil {
			t.Fatal(err)
		}
		if got := len(spec.Tolerations) == 1 && spec.Tolerations[0].Key == controlPlane; got != test.want {
			t.Errorf("with %s: tolerations are %v", name, spec.Tolerations)
		}
	}
}
