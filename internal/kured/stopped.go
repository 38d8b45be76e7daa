package kured

import (
	"encoding/json"
	"slices"

	"github.com/nodegate/nodegate/internal/kuredlock"
)

// isStopped tells whether the DaemonSet holds a lock that no kured wrote, and so none will release.
func (in *Installation) isStopped() bool {
	for key, value := range in.annotations {
		if kuredlock.IsLock(key, value) && !json.Valid([]byte(value)) {
			return true
		}
	}
	// kured dates each lock that it takes.
	return slices.ContainsFunc(kuredlock.Locks(in.annotations), func(lock kuredlock.Lock) bool { return lock.Node == "manual" || lock.Created.IsZero() })
}
