package slots

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	answerLife = 24 * time.Hour
	// maxAnswersPerNode keeps the ledger within one object. The oldest give way.
	maxAnswersPerNode = 16
)

// answer records that a user was told something about one version of a node, which their further requests go by.
type answer struct {
	User        string    `json:"user"`
	At          time.Time `json:"at"`
	NodeUID     types.UID `json:"nodeUID"`
	NodeVersion string    `json:"nodeVersion"`
}

// answers has at most one for each user, by node name.
type answers map[string][]answer

func (a answers) of(node, user string) (answer, bool) {
	for _, given := range a[node] {
		if given.User == user {
			return given, true
		}
	}
	return answer{}, false
}

func (a answers) add(user string, node *corev1.Node, now time.Time) {
	a.drop(node.Name, func(old answer) bool { return old.User == user })
	others := a[node.Name]
	a[node.Name] = append(others[max(0, len(others)-maxAnswersPerNode+1):], answer{User: user, At: now, NodeUID: node.UID, NodeVersion: node.ResourceVersion})
}

// drop copies the list, which other versions of the ledger share.
func (a answers) drop(node string, isOver func(answer) bool) {
	if a[node] = slices.DeleteFunc(slices.Clone(a[node]), isOver); len(a[node]) == 0 {
		delete(a, node)
	}
}
