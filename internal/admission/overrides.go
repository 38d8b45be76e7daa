package admission

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// overrides holds the GateOverrides that have not expired. Expired ones stay in
// the cluster as a record: deleting one would only make GitOps put it back.
type overrides struct {
	mu sync.Mutex
	// all is sorted by name, and replaced rather than changed.
	all []gates.Override
}

func (o *overrides) list() []gates.Override {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.all
}

func (o *overrides) observe(old, current *v1alpha1.GateOverride, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := slices.DeleteFunc(slices.Clone(o.all), func(known gates.Override) bool {
		return old != nil && known.Name == old.Name || known.Until.Before(now)
	})
	if current != nil && current.Spec.Until.After(now) {
		all = append(all, OverrideOf(current))
	}
	slices.SortFunc(all, func(a, b gates.Override) int { return strings.Compare(a.Name, b.Name) })
	o.all = all
}

// OverrideOf is a GateOverride as decisions want it.
func OverrideOf(object *v1alpha1.GateOverride) gates.Override {
	spec := &object.Spec
	override := gates.Override{
		Name: object.Name, State: gates.Closed, Gates: spec.Gates, Nodes: spec.Nodes,
		Until: spec.Until.UTC(), Reason: spec.Reason, Author: spec.Author, Created: object.CreationTimestamp.UTC(),
	}
	if spec.State == v1alpha1.OverrideOpen {
		override.State = gates.Open
	}
	if spec.From != nil {
		override.From = spec.From.UTC()
	}
	return override
}
