package admission

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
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
	configMap, err := configmap.Ref{Client: client, Namespace: namespace, Name: StateName}.Get(ctx)
	if err != nil {
		return nil, err
	}
	if !configmap.Exists(configMap) {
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
		if published.Policy, err = gates.ParseConfigMap(configMap); err != nil {
			return nil, fmt.Errorf("reading the published policy, perhaps of a newer nodegate: %w", err)
		}
	}
	return published, configmap.DecodeJSON(configMap, snapshotKey, published.Snapshot)
}

// Decide gives the verdict that the server would give at another time, if the
// cluster stayed as it is now.
func (p *Published) Decide(request gates.Request, now, at time.Time) gates.Verdict {
	switch {
	case now.Sub(p.At).Abs() >= gates.MaxAge:
		return gates.Undecided(fmt.Sprintf("nodegate last published its state at %s: it is not running, or a clock is wrong", p.At.Format(time.RFC3339)))
	case p.Policy == nil:
		return gates.Undecided("nodegate has no valid policy: " + p.PolicyProblem)
	}
	snapshot := p.Snapshot.Shifted(at.Sub(now))
	if request.Node != nil {
		snapshot = slots.WithUnseenCordon(snapshot, request.Node.Object, kube.AccountUser(p.Namespace, p.ServiceAccount))
	}
	return gates.Decide(p.Policy, snapshot, request, at)
}
