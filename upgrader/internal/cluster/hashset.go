package cluster

import (
	"crypto/sha256"
	"encoding/base64"
	"sort"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// HashSet is how the status holds up to 5,000 members: short hashes, sorted and
// joined. The API server would validate a list item by item at each write.
type HashSet[T ~string] string

// NodeSet holds nodes by UID.
type NodeSet = HashSet[types.UID]

// NameSet holds nodes by name.
type NameSet = HashSet[string]

const hashLength = 11

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:8])
}

// Size counts the members.
func (s HashSet[T]) Size() int { return len(s) / hashLength }

// Has reports whether member is one.
func (s HashSet[T]) Has(member T) bool {
	if s == "" {
		return false
	}
	_, found := s.find(shortHash(string(member)))
	return found
}

// With returns the text of the set with that member in it.
func (s HashSet[T]) With(member T) string {
	hash := shortHash(string(member))
	offset, found := s.find(hash)
	if found {
		return string(s)
	}
	return string(s[:offset]) + hash + string(s[offset:])
}

// Without returns the text of the set without that member.
func (s HashSet[T]) Without(member T) string {
	offset, found := s.find(shortHash(string(member)))
	if !found {
		return string(s)
	}
	return string(s[:offset] + s[offset+hashLength:])
}

func (s HashSet[T]) find(hash string) (offset int, found bool) {
	i, found := sort.Find(s.Size(), func(i int) int {
		return strings.Compare(hash, string(s[i*hashLength:][:hashLength]))
	})
	return i * hashLength, found
}
