package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// probe is the outcome of a dry-run cordon. Success alone proves nothing, since
// a webhook may fail open, so the handler answers a marked one with a warning.
type probe struct {
	node     string
	answered bool
	err      error
}

func (g gatherer) probe(ctx context.Context, nodes []corev1.Node) probe {
	drainTaints := strings.Split(g.install.flag("drain-taints"), ",")
	// The API server would not ask about the cordon of a node that is out of service.
	i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return !gates.Cordoned(&node, drainTaints) && kube.NodeReady(&node) })
	if i < 0 {
		return probe{}
	}
	result := g.clientset.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(nodes[i].Name).
		Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{}).
		Body(fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}},"spec":{"unschedulable":true}}`, v1alpha1.ProbeAnnotation)).Do(ctx)
	answered := slices.ContainsFunc(result.Warnings(), func(w net.WarningHeader) bool { return w.Text == v1alpha1.ProbeWarning })
	return probe{node: nodes[i].Name, answered: answered, err: result.Error()}
}

func checkWebhook(f *Facts) []Finding {
	const unreachable = "check the pods, the certificate, and the path from the API server to port 9443"
	p := f.probe
	switch {
	case apierrors.IsNotFound(f.validating.err):
		return found(Fail, reapply, "ValidatingWebhookConfiguration %s is missing, so nothing is gated", f.install.Name)
	case apierrors.IsNotFound(f.mutating.err):
		return found(Fail, reapply, "MutatingWebhookConfiguration %s is missing, so overrides can name any author and Jobs are not steered", f.install.Name)
	case p.answered:
		return fine("a dry-run cordon of %s reached nodegate through the API server", p.node)
	case f.nodes.err != nil:
		return cannotTell(f.nodes.err)
	case p.node == "":
		return found(Unknown, "", "no node is Ready and schedulable, so there is none to try a cordon on")
	case p.err == nil:
		return found(Fail, unreachable+"; if you are in webhook.exemptUsers, run this as someone else",
			"a dry-run cordon of %s passed without reaching nodegate", p.node)
	// The API server has no other way of saying which webhook it could not call.
	case apierrors.IsInternalError(p.err) && strings.Contains(p.err.Error(), ".nodegate.dev"):
		return found(Fail, unreachable, "every cordon is being refused: %v", p.err)
	}
	return cannotTell(p.err)
}

func checkReplicas(f *Facts) []Finding {
	if f.pods.err != nil {
		return cannotTell(f.pods.err)
	}
	ready, nodes := readyPods(f.pods.value)
	inspect := fmt.Sprintf("kubectl -n %s describe pods -l %s=nodegate", f.install.Namespace, nameLabel)
	switch wanted := int(*f.install.Spec.Replicas); {
	case wanted == 0:
		return found(Fail, "set replicas=2", "the Deployment is scaled to zero")
	case ready == 0:
		return found(Fail, inspect, "no replica is Ready")
	case ready < wanted:
		return found(Warn, inspect, "%d of %d replicas are Ready", ready, wanted)
	case ready == 1:
		return found(Warn, "set replicas=2", "there is one replica, so the webhook is down whenever %s is", nodes[0])
	case len(nodes) == 1 && len(f.nodes.value) > 1:
		return found(Warn, "delete one pod, so that it is scheduled again", "all replicas are on %s", nodes[0])
	}
	return fine("%d Ready on %s", ready, words.Count(len(nodes), "node"))
}

func readyPods(pods []corev1.Pod) (ready int, nodes []string) {
	names := sets.New[string]()
	for i := range pods {
		pod := &pods[i]
		if pod.DeletionTimestamp == nil && kube.PodReady(pod) {
			ready++
			names.Insert(pod.Spec.NodeName)
		}
	}
	return ready, sets.List(names)
}
