package webhookconfig

import (
	"crypto/sha256"
	"maps"
	"regexp"
	"sync"
	"time"
)

// overlap is how long the API servers get to notice that a path has been replaced.
const overlap = 30 * time.Second

var secretPath = regexp.MustCompile(`^/[a-z-]+/[a-z2-7]{26,}$`)

func hasSecret(path string) bool { return secretPath.MatchString(path) }

// accepted holds the paths that the API server may call, as hashes, so that no comparison's time tells of one.
type accepted struct {
	mu sync.RWMutex
	// until is zero for a path that is in use.
	until map[[sha256.Size]byte]time.Time
}

func (a *accepted) has(path string, now time.Time) bool {
	a.mu.RLock()
	defer a.mu.RUnlock()
	until, known := a.until[sha256.Sum256([]byte(path))]
	return known && (until.IsZero() || now.Before(until))
}

// replace takes in a change of a configuration. Either may be nil.
func (a *accepted) replace(old, current *configuration, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.until == nil {
		a.until = map[[sha256.Size]byte]time.Time{}
	}
	maps.DeleteFunc(a.until, func(_ [sha256.Size]byte, until time.Time) bool { return !until.IsZero() && now.After(until) })
	a.set(old, now.Add(overlap))
	a.set(current, time.Time{})
}

func (a *accepted) set(c *configuration, until time.Time) {
	if c == nil {
		return
	}
	for _, hook := range c.webhooks {
		if hasSecret(hook.path) {
			a.until[sha256.Sum256([]byte(hook.path))] = until
		}
	}
}
