package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kured"
)

func (g gatherer) kureds(ctx context.Context) ([]kured.Installation, error) {
	list, err := g.clientset.AppsV1().DaemonSets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return kured.InDaemonSets(list.Items)
}

// fleetlocks names the Deployments of the lock server that Fedora CoreOS and Flatcar ask before they reboot.
func (g gatherer) fleetlocks(ctx context.Context) ([]string, error) {
	list, err := g.clientset.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for i := range list.Items {
		if slices.ContainsFunc(list.Items[i].Spec.Template.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, "poseidon/fleetlock") }) {
			names = append(names, nameOf(&list.Items[i]))
		}
	}
	return names, nil
}

// machinesWithDrainTimeout names the Cluster API Machines of this cluster's own nodes
// that have one. Those of a cluster managed from elsewhere are out of sight.
func (g gatherer) machinesWithDrainTimeout(ctx context.Context, nodes []corev1.Node) ([]string, error) {
	for _, version := range []string{"v1beta2", "v1beta1"} {
		machines := &unstructured.UnstructuredList{}
		machines.SetGroupVersionKind(schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: version, Kind: "MachineList"})
		if err := g.client.List(ctx, machines); !meta.IsNoMatchError(err) {
			return withDrainTimeout(machines.Items, nodes), err
		}
	}
	return nil, nil
}

func withDrainTimeout(machines []unstructured.Unstructured, nodes []corev1.Node) []string {
	providerIDs := map[string]bool{}
	for i := range nodes {
		providerIDs[nodes[i].Spec.ProviderID] = nodes[i].Spec.ProviderID != ""
	}
	var names []string
	for _, machine := range machines {
		// A field that is absent or of another type reads as zero, which is no timeout.
		providerID, _, _ := unstructured.NestedString(machine.Object, "spec", "providerID")
		seconds, _, _ := unstructured.NestedInt64(machine.Object, "spec", "deletion", "nodeDrainTimeoutSeconds")
		text, _, _ := unstructured.NestedString(machine.Object, "spec", "nodeDrainTimeout")
		if timeout, _ := time.ParseDuration(text); providerIDs[providerID] && (seconds > 0 || timeout > 0) {
			names = append(names, nameOf(&machine))
		}
	}
	return names
}

// slotlessNamespaces hold upgrade Jobs that the gates judge but the budget does not count.
func (g gatherer) slotlessNamespaces(ctx context.Context) ([]string, error) {
	namespaces := sets.New[string]()
	for _, selector := range []string{"nodegate.dev/upgrade=true", "upgrade.cattle.io/node"} {
		// A run's own Jobs use its slot, and system-upgrade-controller's take one anywhere.
		jobs, err := g.clientset.BatchV1().Jobs(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: selector + ",!upgrade.cattle.io/controller,!" + v1alpha1.RunLabel})
		if err != nil {
			return nil, err
		}
		for i := range jobs.Items {
			namespaces.Insert(jobs.Items[i].Namespace)
		}
	}
	return sets.List(namespaces.Delete(strings.Split(g.install.flag("job-namespaces"), ",")...)), nil
}

func checkNeighbours(f *Facts) []Finding {
	findings := cannotTell(f.kureds.err, f.machines.err, f.slotless.err, f.fleetlocks.err)
	for i := range f.kureds.value {
		findings = append(findings, checkKured(&f.kureds.value[i])...)
	}
	findings = slices.Concat(findings,
		warnOf(f.machines.value, "remove the timeout, or give Cluster API's user a rule with action: allow",
			"Cluster API deletes a Machine undrained when a refusal outlasts its drain timeout: %s"),
		warnOf(f.fleetlocks.value, "turn the nodes' own reboots off, and let a Reboots schedule do them",
			"poseidon/fleetlock (%s) lets a node reboot whatever becomes of its cordon, so no gate holds it"),
		warnOf(f.slotless.value, "list each namespace that you trust in webhook.jobNamespaces",
			"upgrade Jobs take no slot, so several can start at once, in: %s"),
	)
	return orFine(findings, "found no tool that goes ahead undrained when its cordon is refused")
}

// checkKured looks for the ways in which kured reboots although it has been refused something.
func checkKured(installation *kured.Installation) []Finding {
	force, forceErr := installation.ForcesReboot()
	skipsLock, lockErr := installation.LeavesLockEntries()
	const leftover = "has both --lock-ttl and --concurrency, so a leftover entry can let it skip its lock"
	switch err := cmp.Or(forceErr, lockErr); {
	case err != nil:
		return found(Unknown, "make sure that it has no --force-reboot, and not both --lock-ttl and --concurrency", "could not check kured (%s): %v", installation, err)
	case skipsLock && force:
		return found(Fail, "remove --lock-ttl or --concurrency", "kured (%s) %s; with --force-reboot no gate then holds it", installation, leftover)
	case skipsLock:
		return found(Warn, "remove --lock-ttl or --concurrency", "kured (%s) %s and reboot a node that is already cordoned", installation, leftover)
	case force:
		return found(Warn, "remove --force-reboot", "kured (%s) has --force-reboot: when a drain fails it reboots the node undrained", installation)
	}
	return nil
}
