package upgrader

import (
	"crypto/sha256"
	"encoding/base64"
	"sort"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// nodeSet is how the status holds up to 5,000 nodes: short hashes of their UIDs,
// sorted and joined. The API server would validate a list item by item at each write.
type nodeSet string

const nodeKeyLength = 11

func nodeKey(uid types.UID) string {
	sum := sha256.Sum256([]byte(uid))
	return base64.RawURLEncoding.EncodeToString(sum[:8])
}

func (s nodeSet) size() int { return len(s) / nodeKeyLength }

func (s nodeSet) has(uid types.UID) bool {
	_, found := s.find(nodeKey(uid))
	return found
}

// with returns the text of the set with that node in it.
func (s nodeSet) with(uid types.UID) string {
	key := nodeKey(uid)
	offset, found := s.find(key)
	if found {
		return string(s)
	}
	return string(s[:offset]) + key + string(s[offset:])
}

func (s nodeSet) find(key string) (offset int, found bool) {
	i, found := sort.Find(s.size(), func(i int) int {
		return strings.Compare(key, string(s[i*nodeKeyLength:][:nodeKeyLength]))
	})
	return i * nodeKeyLength, found
}
