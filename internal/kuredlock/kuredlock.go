// Package kuredlock reads the annotation with which kured locks its DaemonSet. The
// webhook judges the taking of a lock, and a slot lasts while the lock is held.
package kuredlock

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
)

// Lock is one node's entry in the annotation with which kured locks its DaemonSet.
type Lock struct {
	Node    string        `json:"nodeID"`
	Created time.Time     `json:"created"`
	TTL     time.Duration `json:"TTL"`
}

// Expiry is zero for a lock that lasts until it is released.
func (l Lock) Expiry() time.Time {
	if l.TTL <= 0 {
		return time.Time{}
	}
	return l.Created.Add(l.TTL).UTC()
}

// IsLock recognises the annotation by its default key, or under --lock-annotation by
// how kured begins it. The chart's match condition says the same in CEL.
func IsLock(key, value string) bool {
	return key == "weave.works/kured-node-lock" || strings.HasPrefix(value, `{"nodeID":`) || strings.HasPrefix(value, `{"maxOwners":`)
}

// Locks reads the entries among a DaemonSet's annotations. One that cannot be read has none, since it stops kured too.
func Locks(annotations map[string]string) (locks []Lock) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		var value struct {
			Lock

			Locks []Lock `json:"locks"`
		}
		if IsLock(key, annotations[key]) && json.Unmarshal([]byte(annotations[key]), &value) == nil {
			locks = append(append(locks, value.Lock), value.Locks...)
		}
	}
	return slices.DeleteFunc(locks, func(lock Lock) bool { return lock.Node == "" })
}

// Changes tells which entries a write added, and which it removed.
func Changes(old, current []Lock) (taken, released []Lock) {
	return absentFrom(old, current), absentFrom(current, old)
}

func absentFrom(others, locks []Lock) []Lock {
	return slices.DeleteFunc(slices.Clone(locks), func(lock Lock) bool {
		return slices.ContainsFunc(others, func(other Lock) bool { return other.Node == lock.Node && other.Created.Equal(lock.Created) })
	})
}
