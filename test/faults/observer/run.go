package observer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const succeeded = "Succeeded"

// run is what the rules read of a ClusterUpgrade.
type run struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec   runSpec   `json:"spec"`
	Status runStatus `json:"status"`
}

type runSpec struct {
	Version  string                `json:"version"`
	Nodes    *metav1.LabelSelector `json:"nodes"`
	Executor map[string]any        `json:"executor"`
	Retries  int                   `json:"retries"`
	Skip     []skippedNode         `json:"skip"`
}

type skippedNode struct {
	Node string `json:"node"`
}

type runStatus struct {
	Phase      string       `json:"phase"`
	Reason     string       `json:"reason"`
	Message    string       `json:"message"`
	Notes      []string     `json:"notes"`
	Retries    int          `json:"retries"`
	Active     []activeNode `json:"active"`
	Unverified []activeNode `json:"unverified"`
	Plan       struct {
		Complete bool `json:"complete"`
	} `json:"plan"`
}

type activeNode struct {
	Name        string    `json:"name"`
	UID         types.UID `json:"uid"`
	Leaving     bool      `json:"leaving"`
	Committed   bool      `json:"committed"`
	Untouched   bool      `json:"untouched"`
	Replacement string    `json:"replacement"`
	Step        struct {
		Name string `json:"name"`
	} `json:"step"`
}

// selects is true of the control plane in every upgrade.
func (r *run) selects(node *corev1.Node) bool {
	if r.Spec.Nodes == nil || (r.Spec.Version != "" && isControlPlane(node)) {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(r.Spec.Nodes)
	return err == nil && selector.Matches(labels.Set(node.Labels))
}

func (r *run) replaces() bool { return r.Spec.Executor["replace"] != nil }

func (r *run) skips(node string) bool { return slices.Contains(r.Spec.Skip, skippedNode{Node: node}) }

func (r *run) active(uid types.UID) (activeNode, bool) {
	i := slices.IndexFunc(r.Status.Active, func(node activeNode) bool { return node.UID == uid })
	if i < 0 {
		return activeNode{}, false
	}
	return r.Status.Active[i], true
}

func (r *run) worksOn(uid types.UID) bool {
	node, is := r.active(uid)
	return is && node.inMaintenance()
}

// inMaintenance is false until the run has begun to disturb the node, once only its slot is
// left to give up, and while it is put back with its host untouched.
func (n activeNode) inMaintenance() bool {
	return !n.Untouched && (n.Committed || !n.Leaving) && !slices.Contains([]string{"gates", "snapshot", "still-required", "release"}, n.Step.Name)
}
