package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
)

// StateName is the ConfigMap in which the leader publishes what decisions rest on.
const StateName = "nodegate-state"

// Its keys. The first three, and gate.NAME, are for other tools.
const (
	stateKey          = "state"
	messageKey        = "message"
	publishedAtKey    = "publishedAt"
	policyProblemKey  = "policyProblem"
	serviceAccountKey = "serviceAccount"
	snapshotKey       = "snapshot.json"
)

// Published is the content of the ConfigMap [StateName].
type Published struct {
	At time.Time
	// Policy is the one in force, and nil if there has never been a good one.
	Policy *gates.Policy
	// PolicyProblem says why the policy's ConfigMap is not the one in force.
	PolicyProblem string
	Snapshot      *gates.Snapshot
	// ServiceAccount, in Namespace, is the one that runs are judged as.
	Namespace, ServiceAccount string
}

// ReadPublished reads what the server in namespace last published.
func ReadPublished(ctx context.Context, client kubernetes.Interface, namespace string) (*Published, error) {
	configMap, err := configMaps{client: client, namespace: namespace}.get(ctx, StateName)
	if err != nil {
		return nil, err
	}
	if configMap.ResourceVersion == "" {
		return nil, fmt.Errorf("%w in namespace %s", ErrNotPublished, namespace)
	}
	return decodePublished(configMap)
}

// ErrNotPublished means that no server has ever run in a namespace.
var ErrNotPublished = errors.New("nodegate has published nothing")

func decodePublished(configMap *corev1.ConfigMap) (*Published, error) {
	published := &Published{
		PolicyProblem:  configMap.Data[policyProblemKey],
		Namespace:      configMap.Namespace,
		ServiceAccount: configMap.Data[serviceAccountKey],
		Snapshot:       &gates.Snapshot{},
	}
	var err error
	if published.At, err = time.Parse(time.RFC3339, configMap.Data[publishedAtKey]); err != nil {
		return nil, fmt.Errorf("reading %s in ConfigMap %s: %w", publishedAtKey, StateName, err)
	}
	if configMap.Data[gates.PolicyKey] != "" {
		if published.Policy, err = ParsePolicy(configMap); err != nil {
			return nil, fmt.Errorf("reading the published policy, perhaps of a newer nodegate: %w", err)
		}
	}
	return published, unpackJSON(configMap, snapshotKey, published.Snapshot)
}

// Decide gives the verdict that the server would give at another time, if the
// cluster stayed as it is now. Node is the request's target, or nil.
func (p *Published) Decide(request gates.Request, node *corev1.Node, now, at time.Time) gates.Verdict {
	switch {
	case !within(gates.MaxAge, p.At, now):
		return NoVerdict(fmt.Sprintf("nodegate last published its state at %s: it is not running, or a clock is wrong", p.At.Format(time.RFC3339)))
	case p.Policy == nil:
		return NoVerdict("nodegate has no valid policy: " + p.PolicyProblem)
	}
	return gates.Decide(p.Policy, withUnseenCordon(*p.Snapshot.Shifted(at.Sub(now)), node, accountUser(p.Namespace, p.ServiceAccount)), request, at)
}

// HeldByAnother says why a request may not drain a node that another actor was admitted to, or is empty.
// A node that is cordoned already needs no cordon, so the webhook cannot say it.
func (p *Published) HeldByAnother(request gates.Request, node *corev1.Node, now time.Time) string {
	if !node.Spec.Unschedulable || len(p.Snapshot.Slots[node.Name].Claims) == 0 {
		return ""
	}
	if verdict := p.Decide(request, node, now, now); !verdict.Allowed && HeldBy(verdict) != "" {
		return verdict.Message
	}
	return ""
}

// HeldBy says whose claim keeps a request off its node, or is empty.
func HeldBy(verdict gates.Verdict) string {
	if i := slices.IndexFunc(verdict.Gates, func(r gates.Result) bool { return r.Kind == gates.KindClaim && r.State != gates.Open }); i >= 0 {
		return verdict.Gates[i].Evidence
	}
	return ""
}

// NoVerdict is the answer when there is nothing to judge by.
func NoVerdict(reason string) gates.Verdict {
	return gates.Verdict{State: gates.Unknown, Basis: gates.BasisGates, Action: gates.Enforce, Message: reason}
}
