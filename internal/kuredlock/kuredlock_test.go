package kuredlock_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/internal/kuredlock"
)

func FuzzLocks(f *testing.F) {
	f.Add(`{"nodeID":"a","created":"2027-01-12T23:00:00+01:00","TTL":60000000000}`)
	f.Add(`{"maxOwners":2,"locks":[{"nodeID":"a"},{"nodeID":""}]}`)
	f.Fuzz(func(t *testing.T, value string) {
		g, annotations := NewWithT(t), map[string]string{"weave.works/kured-node-lock": value}
		locks := kuredlock.Locks(annotations)
		g.Expect(locks).NotTo(ContainElement(HaveField("Node", "")))

		taken, released := kuredlock.Changes(nil, locks)
		g.Expect(taken).To(HaveLen(len(locks)))
		g.Expect(released).To(BeEmpty())
		taken, released = kuredlock.Changes(locks, kuredlock.Locks(annotations))
		g.Expect(append(taken, released...)).To(BeEmpty(), "writing the same value takes no lock")
	})
}
