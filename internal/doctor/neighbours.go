package doctor

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func (g gatherer) daemonSets(ctx context.Context) ([]appsv1.DaemonSet, error) {
	list, err := g.clientset.AppsV1().DaemonSets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// impatientMachines names the Cluster API Machines of this cluster's own nodes
// that have a drain timeout. Those of a cluster managed from elsewhere are out of sight.
func (g gatherer) impatientMachines(ctx context.Context, nodes []corev1.Node) ([]string, error) {
	for _, version := range []string{"v1beta2", "v1beta1"} {
		machines := &unstructured.UnstructuredList{}
		machines.SetGroupVersionKind(schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: version, Kind: "MachineList"})
		if err := g.client.List(ctx, machines); !meta.IsNoMatchError(err) {
			return impatient(machines.Items, nodes), err
		}
	}
	return nil, nil
}

func impatient(machines []unstructured.Unstructured, nodes []corev1.Node) []string {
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

func checkNeighbours(f *Facts) []Finding {
	findings := cannotTell(f.daemonSets.err, f.machines.err)
	for i := range f.daemonSets.value {
		findings = append(findings, checkKured(&f.daemonSets.value[i])...)
	}
	if len(f.machines.value) > 0 {
		findings = append(findings, found(Warn, "remove the timeout, or give Cluster API's user a rule with action: allow",
			"Cluster API deletes a Machine undrained when a refusal outlasts its drain timeout: %s", firstFew(f.machines.value))...)
	}
	return orFine(findings, "found no tool that goes ahead undrained when its cordon is refused")
}

func checkKured(set *appsv1.DaemonSet) []Finding {
	containers := set.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, "kured") || len(c.Command) > 0 && strings.HasSuffix(c.Command[0], "kured")
	})
	if i < 0 {
		return nil
	}
	if force, _ := strconv.ParseBool(kuredSetting(&containers[i], "force-reboot", "true")); force {
		return found(Fail, "remove --force-reboot", "kured (%s) has --force-reboot: when its cordon is refused it reboots the node undrained", nameOf(set))
	}
	return nil
}

// kuredSetting reads a boolean flag as kured does: the last one counts, and the environment wins.
func kuredSetting(container *corev1.Container, flag, whenBare string) (value string) {
	for _, arg := range slices.Concat(container.Command, container.Args) {
		if arg == "--"+flag {
			value = whenBare
		} else if rest, ok := strings.CutPrefix(arg, "--"+flag+"="); ok {
			value = rest
		}
	}
	for _, variable := range container.Env {
		if variable.Name == "KURED_"+strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) && variable.Value != "" {
			value = variable.Value
		}
	}
	return value
}
