package upgrader

import (
	"crypto/sha256"
	"encoding/base64"
	"sort"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// hashSet is how the status holds up to 5,000 members: short hashes, sorted and
// joined. The API server would validate a list item by item at each write.
type hashSet[T ~string] string

type (
	nodeSet      = hashSet[types.UID]
	nameSet      = hashSet[string]
	containerSet = hashSet[containerID]
)

const hashLength = 11

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:8])
}

func (s hashSet[T]) size() int { return len(s) / hashLength }

func (s hashSet[T]) has(member T) bool {
	_, found := s.find(shortHash(string(member)))
	return found
}

// with returns the text of the set with that member in it.
func (s hashSet[T]) with(member T) string {
	hash := shortHash(string(member))
	offset, found := s.find(hash)
	if found {
		return string(s)
	}
	return string(s[:offset]) + hash + string(s[offset:])
}

func (s hashSet[T]) without(member T) string {
	offset, found := s.find(shortHash(string(member)))
	if !found {
		return string(s)
	}
	return string(s[:offset] + s[offset+hashLength:])
}

func (s hashSet[T]) find(hash string) (offset int, found bool) {
	i, found := sort.Find(s.size(), func(i int) int {
		return strings.Compare(hash, string(s[i*hashLength:][:hashLength]))
	})
	return i * hashLength, found
}
