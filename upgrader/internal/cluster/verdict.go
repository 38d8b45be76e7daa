package cluster

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
)

// Request is what the gates see of the run when it wants a node.
func (v *View) Request(node *corev1.Node) gates.Request {
	operation := gates.OperationReboot
	if v.Run.Spec.Version != "" {
		operation = gates.OperationUpgrade
	}
	request := slots.RunRequest(operation, v.Run.Name, node, v.Namespace, v.ServiceAccount, v.accounts()...)
	if v.Run.Labels[v1alpha1.ScheduleLabel] == "" {
		request.Author = v.Run.Annotations[v1alpha1.AuthorAnnotation]
	}
	return request
}

// Verdict is what an attempt to take the node's slot would be told, and by which policy.
func (v *View) Verdict(node *corev1.Node, now time.Time) (gates.Verdict, *gates.Policy) {
	request := v.Request(node)
	policy, snapshot, err := v.Gates(request.Node)
	if err != nil {
		return gates.Undecided(err.Error()), &gates.Policy{}
	}
	// An active node that has yet to take its slot has its place in the budget too.
	return gates.Decide(policy, withSlots(snapshot, v.awaitingSlots()), request, now), policy
}

func (v *View) awaitingSlots() []*corev1.Node {
	var names []string
	for i := range v.Run.Status.Active {
		if active := &v.Run.Status.Active[i]; active.Step.Name == runstate.StepGates {
			names = append(names, active.Name)
		}
	}
	return kube.NodesNamed(v.Nodes, names)
}

// withSlots returns a snapshot in which those nodes are in maintenance.
func withSlots(snapshot *gates.Snapshot, nodes []*corev1.Node) *gates.Snapshot {
	then := *snapshot
	then.Slots = make(map[string]gates.Slot, len(snapshot.Slots)+len(nodes))
	for _, node := range nodes {
		then.Slots[node.Name] = gates.Slot{Labels: node.Labels}
	}
	maps.Copy(then.Slots, snapshot.Slots)
	return &then
}

// RequestGoingFirst names the NodeRequest that the run must let go before its next node, or is empty.
func (v *View) RequestGoingFirst() string {
	if v.RequestAhead == nil {
		return ""
	}
	return v.RequestAhead(runstate.Names(v.Run.Status.Active))
}

// Objections asks again about a node that has been admitted; see [gates.Reconsider].
func (v *View) Objections(node *corev1.Node, now time.Time) ([]gates.Objection, error) {
	request := v.Request(node)
	policy, snapshot, err := v.Gates(request.Node)
	if err != nil {
		return nil, err
	}
	return gates.Reconsider(policy, snapshot, request, v.hasMoved, now), nil
}

// TroubleOf names what an objection is about, so that it is known again after the node's next drain.
func TroubleOf(node *corev1.Node, objection *gates.Objection) string {
	// The evidence begins with the alert's or the pod's name.
	subject, _, _ := strings.Cut(strings.ReplaceAll(objection.Evidence, "{", " "), " ")
	return string(node.UID) + "/" + objection.Name + "/" + subject
}

func (v *View) hasMoved(name string) bool {
	return slices.ContainsFunc(v.Run.Status.Active, func(node v1alpha1.ActiveNode) bool { return NameSet(node.Moved).Has(name) })
}

func serviceAccountsOf(spec *v1alpha1.ClusterUpgradeSpec) (accounts []string) {
	for _, named := range runstate.Templates(spec) {
		if template, err := jobs.ParseTemplate(named.Raw); err == nil && !slices.Contains(accounts, template.Spec.Template.Spec.ServiceAccountName) {
			accounts = append(accounts, template.Spec.Template.Spec.ServiceAccountName)
		}
	}
	return accounts
}
