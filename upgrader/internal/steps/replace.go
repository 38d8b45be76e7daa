package steps

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

var earlierHash = regexp.MustCompile(`-[0-9a-f]{10}$`)

func createReplacement(ctx context.Context, s *scope) (machine.Outcome, error) {
	work := workOf(s, jobs.Create)
	work.NewNode = jobs.HashedName(string(s.node.UID)+s.view.Target(), earlierHash.ReplaceAllString(s.node.Name, ""))
	j := userJob(s, work, s.spec.Executor.Replace.Create)
	if err := findJob(ctx, s, j); err != nil {
		return machine.Outcome{}, err
	}
	if !j.started() {
		return startCreate(ctx, s, j)
	}
	out, err := followJob(ctx, s, j)
	if err != nil || !out.IsDone() {
		return out, err
	}
	name := cmp.Or(strings.TrimSpace(out.Output), work.NewNode)
	if name == s.node.Name || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return machine.Failed(v1alpha1.ReasonStepFailed, "Job %s must leave the new node's name, or nothing, as its termination message; it left %q", j.job.Name, words.Truncate(name, 100)), nil
	}
	s.record.Replacement = name
	return machine.Done, nil
}

// startCreate first looks for a machine that an earlier try, or an earlier run, has made.
func startCreate(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	existing := slices.IndexFunc(s.view.Nodes, func(node *corev1.Node) bool {
		return node.Name == j.work.NewNode || node.Annotations[gates.ReplacesAnnotation] == string(s.node.UID)
	})
	switch {
	case existing >= 0:
		s.record.Replacement = s.view.Nodes[existing].Name
		return machine.Done, nil
	case s.at.Job != "":
		return machine.Failed(v1alpha1.ReasonStepFailed, "Job %s was deleted and may have made a machine; look for it before a retry", s.at.Job), nil
	}
	out, err := firstObjection(ctx, s, stillWanted, confirmSlot, awaitFreezes, stillSaved, scaleDown, noneLost, runUnedited)
	if err != nil || !out.IsDone() {
		return out, err
	}
	return startJob(ctx, s, j)
}

// joinReplacement gives the new node what was the old one's own, and waits until it can take its place.
func joinReplacement(ctx context.Context, s *scope) (machine.Outcome, error) {
	fresh, err := readLiveNode(ctx, s, s.record.Replacement)
	if fresh == nil {
		return machine.Busy("waiting for node %s to join", s.record.Replacement), err
	}
	if faults := cluster.NodeFaults(fresh, s.view.Target()); len(faults) > 0 {
		return machine.Busy("its replacement %s: %s", fresh.Name, strings.Join(faults, "; ")).Within(machine.QuickPoll), nil
	}
	// A device plugin or a DaemonSet may start only once the labels are there.
	err = editNode(ctx, s, fresh, func(fresh *corev1.Node) {
		carryOver(s.node, fresh)
		metav1.SetMetaDataAnnotation(&fresh.ObjectMeta, gates.ReplacesAnnotation, string(s.node.UID))
	})
	if err != nil {
		return machine.Outcome{}, err
	}
	return verifyReplacement(ctx, s)
}

// replacementFaults says why the new node could not stand in for the old one now.
func replacementFaults(ctx context.Context, s *scope) ([]string, error) {
	fresh, err := readLiveNode(ctx, s, s.record.Replacement)
	if fresh == nil {
		return []string{"its replacement " + s.record.Replacement + " is no Node"}, err
	}
	faults, err := faultsOf(ctx, s, fresh, s.view.Target())
	if s.record.Role != v1alpha1.RoleWorker && !gates.IsControlPlane(fresh) {
		faults = append(faults, "it has not joined the control plane")
	}
	if fresh.Spec.Unschedulable || cluster.BeingRemoved(fresh) {
		faults = append(faults, "it is cordoned, or being removed")
	}
	if len(faults) > 0 {
		faults[0] = "its replacement " + fresh.Name + ": " + faults[0]
	}
	return faults, err
}

// keepOldNode returns the old node to service while its replacement is unwell, and waits for that again.
func keepOldNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.record.Replacement == "" {
		return machine.Done, nil
	}
	if faults, err := replacementFaults(ctx, s); err != nil || len(faults) == 0 {
		return machine.Done, err
	}
	// A remove Job that failed may have begun to destroy the machine.
	if !s.gone && kube.NodeReady(s.node) {
		if err := drain.UndoSurges(ctx, s.env.Clientset, s.node.Name); err != nil {
			return machine.Outcome{}, err
		}
		if _, err := uncordon(ctx, s); err != nil {
			return machine.Outcome{}, err
		}
	}
	return machine.Outcome{Result: machine.ResultReplacementUnready}, nil
}

func removeMachine(ctx context.Context, s *scope) (machine.Outcome, error) {
	return runDisruptiveJob(ctx, s, userJob(s, workOf(s, jobs.Remove), s.spec.Executor.Replace.Remove))
}

// drainNamesake goes back for an old machine that has registered again, and may be running pods.
func drainNamesake(ctx context.Context, s *scope) (machine.Outcome, error) {
	if !s.goneBeforeRemoval() {
		return machine.Done, nil
	}
	namesake, err := readLiveNode(ctx, s, s.record.Name)
	if namesake == nil {
		return machine.Done, err
	}
	s.record.UID = namesake.UID
	return machine.Outcome{Result: machine.ResultReplacementUnready}, nil
}

func deleteNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	if !s.gone {
		if err := s.env.Client.Delete(ctx, s.node, client.Preconditions{UID: &s.node.UID}); client.IgnoreNotFound(err) != nil {
			return machine.Outcome{}, fmt.Errorf("deleting the Node: %w", err)
		}
	}
	// While the cache has it, the run would choose it again.
	if !s.gone || cluster.IsSame(s.view.NodeNamed(s.node.Name), s.record) {
		return machine.Busy("waiting for the Node to go").Within(machine.QuickPoll), nil
	}
	return unmarkReplacement(ctx, s)
}

func unmarkReplacement(ctx context.Context, s *scope) (machine.Outcome, error) {
	fresh, err := readLiveNode(ctx, s, s.record.Replacement)
	switch {
	case fresh == nil:
		return machine.Done, err
	case !s.env.Observed(fresh) && s.left(machine.BusyPoll) > 0:
		// The soak begins only if the gates see the annotation before it goes.
		return machine.Busy("waiting for the gates to see the change").Within(machine.QuickPoll / 10), nil
	}
	return machine.Done, editNode(ctx, s, fresh, func(fresh *corev1.Node) { delete(fresh.Annotations, gates.ReplacesAnnotation) })
}

func verifyReplacement(ctx context.Context, s *scope) (machine.Outcome, error) {
	faults, err := replacementFaults(ctx, s)
	return awaitNone(faults), err
}

// machineDomains hold keys that describe one machine or its state: Kubernetes'
// own, ours, and those of network plugins and hardware discovery. A copy of a
// node's address or pod subnet would break the network.
var machineDomains = []string{
	"kubernetes.io", "k8s.io", "x-k8s.io", "nodegate.dev",
	"projectcalico.org", "cilium.io", "coreos.com", "ovn.org", "kube-router.io", "antrea.io", "weave.works",
	"k3s.io", "rke2.io", "talos.dev", "cattle.io", "nvidia.com",
}

// peopleDomains are the parts of those that administrators set.
var peopleDomains = []string{"node-role.kubernetes.io", "node-restriction.kubernetes.io"}

// carryOver gives fresh the old node's own labels, annotations and taints. What fresh has already stays.
func carryOver(old, fresh *corev1.Node) {
	for key, value := range old.Labels {
		if isOwn(key) && !metav1.HasLabel(fresh.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&fresh.ObjectMeta, key, value)
		}
	}
	for key, value := range old.Annotations {
		if isOwn(key) && !metav1.HasAnnotation(fresh.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&fresh.ObjectMeta, key, value)
		}
	}
	for _, taint := range old.Spec.Taints {
		has := slices.ContainsFunc(fresh.Spec.Taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
		// People reserve GPU nodes with a taint in the vendor's domain.
		if !has && (isOwn(taint.Key) || taint.Key == "nvidia.com/gpu") {
			fresh.Spec.Taints = append(fresh.Spec.Taints, taint)
		}
	}
}

func isOwn(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	under := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	return !qualified || slices.ContainsFunc(peopleDomains, under) || !slices.ContainsFunc(machineDomains, under)
}
