package slots

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// Holder is what keeps a claim alive. A request with the zero Holder is judged, and takes no slot.
type Holder struct {
	key holderKey
	// until is zero unless the claim expires.
	until time.Time
}

type holderKey struct {
	Kind holderKind `json:"kind"`
	// ID is a name, a UID, a lock's node and time or, for a cordon, the node's resource version before it.
	ID string `json:"id"`
}

type holderKind string

const (
	cordonKind  holderKind = "cordon"
	jobKind     holderKind = "job"
	lockKind    holderKind = "lock"
	runKind     holderKind = "run"
	programKind holderKind = "program"
	// nodeKind holds no claim. It lets a Node's end be remembered as a holder's is.
	nodeKind holderKind = "node"
)

// Cordon holds a claim while the cordon stands that is about to be put on this version of a node.
func Cordon(node *corev1.Node) Holder {
	return Holder{key: holderKey{cordonKind, node.ResourceVersion}}
}

// Job holds a claim until the Job has finished.
func Job(uid types.UID) Holder { return Holder{key: holderKey{jobKind, string(uid)}} }

// Lock holds a claim while kured has the lock that it took at that time. Expiry may be zero.
func Lock(node string, taken, expiry time.Time) Holder {
	return Holder{key: holderKey{lockKind, node + "@" + taken.UTC().Format(time.RFC3339Nano)}, until: expiry}
}

// Run holds a claim until [Store.EndClaim], or until the ClusterUpgrade is deleted. It outlasts
// the Node, so that a node which was lost goes on filling the budget.
func Run(name string) Holder { return Holder{key: holderKey{runKind, name}} }

// RunCordonOwner is the name in which a run cordons.
func RunCordonOwner(run string) string { return "clusterupgrade/" + run }

// RunRequest is what a policy sees of a run that wants a node. It comes from the service account of the
// namespace, whose other accounts may act for it. Node is nil for the cluster as a whole.
func RunRequest(operation gates.Operation, run string, node *corev1.Node, namespace, account string, others ...string) gates.Request {
	user := kube.AccountUser(namespace, account)
	request := gates.Request{Operation: operation, User: user, Groups: kube.ImpliedGroups(user), Node: gates.NodeOf(node), Work: runWork(run)}
	for _, name := range others {
		request.Delegates = append(request.Delegates, kube.AccountUser(namespace, name))
	}
	return request
}

func runWork(name string) string { return "run " + name }
