package policytest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// cluster is what one case gives. Its methods report each slip at its place.
type cluster struct {
	gates.Given
	policy    *gates.Policy
	now       time.Time
	jobs      []*batchv1.Job
	plans     []*unstructured.Unstructured
	slots     map[string]gates.Slot
	overrides []gates.Override
}

var (
	podResource       = gates.Resource{Resource: "pods"}
	nodeResource      = gates.Resource{Resource: "nodes"}
	daemonSetResource = gates.Resource{Resource: "daemonsets", Group: "apps"}
	planResource      = gates.Resource{Resource: "plans", Group: "upgrade.cattle.io"}
)

func newCluster(policy *gates.Policy, c *Case, objects []object, at decode.Field) *cluster {
	given := &c.Given
	k := &cluster{policy: policy, now: c.At, Given: gates.Given{None: given.None, ObjectsSince: given.ObjectsSince, States: map[string]gates.State{}}}
	if c.At.IsZero() {
		k.now = time.Now()
		if given.hasTimes() || !c.Expect.OpensAt.IsZero() {
			at.Problem("has times, which mean nothing unless the case has an at")
		}
		for _, gate := range policy.Gates {
			if _, isWindow := gate.Condition.(*gates.Windows); isWindow {
				k.States[gate.Name] = gates.Unknown
			}
		}
	}
	k.addObjects(objects)
	k.addNodes(given.Nodes, at.Child("nodes"))
	k.addPods(given.Pods, at.Child("pods"))
	k.addNone(at.Child("none"))
	k.addReadings(given, at)
	k.addSlots(given.Slots, at.Child("slots"))
	k.addOverrides(given.Overrides, at.Child("overrides"))
	return k
}

func (g *Given) hasTimes() bool {
	return !g.ObjectsSince.IsZero() || slices.ContainsFunc(g.Nodes, func(n Node) bool { return !n.ChangedAt.IsZero() }) ||
		slices.ContainsFunc(g.Overrides, func(o Override) bool { return !o.From.IsZero() || !o.Until.IsZero() })
}

func (k *cluster) addObjects(objects []object) {
	last := make(map[objectKey]int, len(objects))
	for i, o := range objects {
		last[o.key] = i
	}
	for i, o := range objects {
		if last[o.key] != i {
			continue
		}
		switch typed := o.typed.(type) {
		case *corev1.Node:
			k.Nodes = append(k.Nodes, typed)
		case *corev1.Pod:
			k.Pods = append(k.Pods, typed)
		case *appsv1.DaemonSet:
			k.DaemonSets = append(k.DaemonSets, typed)
		case *batchv1.Job:
			k.jobs = append(k.jobs, typed)
		case *v1alpha1.GateOverride:
			k.overrides = append(k.overrides, admission.OverrideOf(typed))
		}
		if o.typed == nil && planResource.Includes(o.GroupVersionKind()) {
			k.plans = append(k.plans, o.Unstructured)
		}
		k.Objects = append(k.Objects, o.Unstructured)
	}
}

// showToObjectGates puts an object in brief among the whole ones, if any gate would look at it.
func (k *cluster) showToObjectGates(resource gates.Resource, typed runtime.Object) {
	if !slices.ContainsFunc(k.policy.Gates, func(gate gates.Gate) bool {
		objects, is := gate.Condition.(*gates.Objects)
		return is && objects.Resource.Group == "" && objects.Resource.Resource == resource.Resource
	}) {
		return
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(typed) // A built-in type always converts.
	whole := &unstructured.Unstructured{Object: fields}
	k.Objects = append(slices.DeleteFunc(k.Objects, func(old *unstructured.Unstructured) bool {
		return old.GroupVersionKind() == whole.GroupVersionKind() && old.GetNamespace() == whole.GetNamespace() && old.GetName() == whole.GetName()
	}), whole)
}

func (k *cluster) nodeIndex(name string) int {
	return slices.IndexFunc(k.Nodes, func(node *corev1.Node) bool { return node.Name == name })
}

// node reports a name that no given node has, and then returns a stand-in.
func (k *cluster) node(name string, at decode.Field) *corev1.Node {
	if i := k.nodeIndex(name); i >= 0 {
		return k.Nodes[i]
	}
	names := make([]string, len(k.Nodes))
	for i, node := range k.Nodes {
		names[i] = node.Name
	}
	switch {
	case name == "":
		at.Problem("is required")
	case len(names) == 0:
		at.Problem("there is no node %s, since the case gives no nodes", words.Quote(name))
	default:
		at.Problem("there is no node %s%s", words.Quote(name), decode.Hint(name, names))
	}
	return &corev1.Node{}
}

func conditionStatus(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func (k *cluster) addNodes(briefs []Node, at decode.Field) {
	onlyChanges := k.Nodes != nil
	for i, brief := range briefs {
		if !onlyChanges && brief.Name != "" && k.nodeIndex(brief.Name) < 0 {
			k.Nodes = append(k.Nodes, &corev1.Node{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: brief.Name},
				Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
			})
		}
		// Other cases share the nodes of a file.
		if node := brief.applyTo(*k.node(brief.Name, at.Index(i).Child("name"))); node.Name != "" {
			k.Nodes[k.nodeIndex(node.Name)] = node
			k.showToObjectGates(nodeResource, node)
		}
	}
}

func (n *Node) applyTo(node corev1.Node) *corev1.Node {
	node.Labels = labels.Merge(node.Labels, n.Labels)
	if n.Cordoned != nil {
		node.Spec.Unschedulable = *n.Cordoned
	}
	ready := kube.NodeCondition(&node, corev1.NodeReady)
	ready.Type = corev1.NodeReady
	if n.Ready != nil {
		ready.Status = conditionStatus(*n.Ready)
	}
	if !n.ChangedAt.IsZero() {
		// A change soon after its creation would count as the node's joining.
		ready.LastTransitionTime, node.CreationTimestamp = metav1.NewTime(n.ChangedAt), metav1.Time{}
	}
	node.Status.Conditions = slices.DeleteFunc(slices.Clone(node.Status.Conditions), func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	node.Status.Conditions = append(node.Status.Conditions, ready)
	return &node
}

func (k *cluster) addPods(briefs []Pod, at decode.Field) {
	if briefs != nil && len(briefs) == 0 {
		k.None = append(slices.Clone(k.None), podResource)
	}
	for i, brief := range briefs {
		pod := &corev1.Pod{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
			ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(brief.Namespace, metav1.NamespaceDefault), Name: brief.Name, Labels: brief.Labels},
			Spec:       corev1.PodSpec{NodeName: k.node(brief.Node, at.Index(i).Child("node")).Name},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: conditionStatus(brief.Ready == nil || *brief.Ready)},
			}},
		}
		if brief.Name == "" {
			at.Index(i).Child("name").Problem("is required")
		}
		k.Pods = append(slices.DeleteFunc(k.Pods, func(old *corev1.Pod) bool { return old.Namespace == pod.Namespace && old.Name == pod.Name }), pod)
		k.showToObjectGates(podResource, pod)
	}
}

func (k *cluster) addNone(at decode.Field) {
	known := []string{podResource.String(), daemonSetResource.String(), planResource.String()}
	for _, gate := range k.policy.Gates {
		if objects, is := gate.Condition.(*gates.Objects); is && len(k.None) > 0 {
			known = append(known, gates.Resource{Resource: objects.Resource.Resource, Group: objects.Resource.Group}.String())
		}
	}
	for _, resource := range k.None {
		isGiven := slices.ContainsFunc(k.Objects, func(o *unstructured.Unstructured) bool { return resource.Includes(o.GroupVersionKind()) })
		resource.Version = ""
		switch {
		case !slices.Contains(known, resource.String()):
			at.Problem("no gate reads %s%s", resource, decode.Hint(resource.String(), known))
		case isGiven || resource == podResource && len(k.Pods) > 0:
			at.Problem("the case gives %s, and says that there are none", resource)
		case resource == podResource:
			k.Pods = []*corev1.Pod{}
		case resource == daemonSetResource:
			k.DaemonSets = []*appsv1.DaemonSet{}
		case resource == planResource:
			k.plans = []*unstructured.Unstructured{}
		}
	}
}

// checkGate reports a name that is none of those known.
func checkGate(name string, known []string, at decode.Field) {
	if !slices.Contains(known, name) {
		at.Problem("there is no such gate as %s%s", words.Quote(name), decode.Hint(name, known))
	}
}

func (k *cluster) addReadings(given *Given, at decode.Field) {
	if given.Alerts != nil {
		k.Alerts = make([]model.LabelSet, len(given.Alerts))
	}
	for i, alert := range given.Alerts {
		k.Alerts[i] = model.LabelSet{}
		for name, value := range alert {
			k.Alerts[i][model.LabelName(name)] = model.LabelValue(value)
		}
		checkAlert(alert, at.Child("alerts").Index(i))
	}
	var queries []string
	for _, gate := range k.policy.Gates {
		if _, is := gate.Condition.(*gates.PromQL); is {
			queries = append(queries, gate.Name)
		}
	}
	k.Samples = map[string][]float64{}
	for name, values := range given.Samples {
		k.Samples[name] = nil
		if !slices.Contains(queries, name) {
			at.Child("samples").Child(name).Problem("there is no promql gate %s%s", words.Quote(name), decode.Hint(name, queries))
		}
		for _, value := range values {
			k.Samples[name] = append(k.Samples[name], float64(value))
		}
	}
	for name := range given.Gates {
		checkGate(name, k.policy.GateNames(), at.Child("gates").Child(name))
	}
	maps.Copy(k.States, given.Gates)
}

func checkAlert(alert map[string]string, at decode.Field) {
	usual := []string{model.AlertNameLabel, "alertstate", "severity"}
	for name := range alert {
		if likely := decode.LikelyWord(name, usual); likely != "" && likely != name {
			at.Child(name).Problem("unknown label; did you mean %q?", likely)
		}
	}
	if alert[model.AlertNameLabel] == "" {
		at.Problem("needs an alertname")
	}
	if state, isGiven := alert["alertstate"]; isGiven && state != "firing" && state != "pending" {
		at.Child("alertstate").Problem("must be firing or pending")
	}
}

func (k *cluster) addSlots(briefs []Slot, at decode.Field) {
	k.slots = map[string]gates.Slot{}
	for i, brief := range briefs {
		node := k.node(brief.Node, at.Index(i).Child("node"))
		if brief.User == "" {
			at.Index(i).Child("user").Problem("is required")
		}
		claim := gates.Claim{Actor: gates.Actor{User: brief.User}, Operation: cmp.Or(brief.Operation, gates.OperationCordon), Cleared: true}
		claim.HoldsCordon = claim.Operation == gates.OperationCordon && gates.Cordoned(node, nil)
		k.slots[node.Name] = gates.Slot{Labels: node.Labels, Claims: append(k.slots[node.Name].Claims, claim)}
	}
}

func (k *cluster) addOverrides(briefs []Override, at decode.Field) {
	for i, brief := range briefs {
		at := at.Index(i)
		if brief.State != gates.Open && brief.State != gates.Closed {
			at.Child("state").Problem("must be open, or closed for a freeze")
		}
		if !brief.Until.IsZero() && !brief.Until.After(brief.From) {
			at.Child("until").Problem("is not after from")
		}
		for j, name := range brief.Gates {
			checkGate(name, append(k.policy.GateNames(), string(gates.KindClaim)), at.Child("gates").Index(j))
		}
		for j, name := range brief.Nodes {
			k.node(name, at.Child("nodes").Index(j))
		}
		k.overrides = append(k.overrides, gates.Override{
			Name: "given-" + strconv.Itoa(i+1), State: brief.State, Gates: brief.Gates, Nodes: brief.Nodes,
			From: brief.From, Until: cmp.Or(brief.Until, k.now.Add(time.Hour)),
		})
	}
}
