package kured

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestLeavesLockEntries(t *testing.T) {
	for fields, want := range map[string]bool{
		"args: [--lock-ttl=30m, --concurrency=2]":                            true,
		"args: [--lock-ttl=30m]":                                             false,
		"args: [--concurrency=2]":                                            false,
		"args: [--lock-ttl=-1s, --concurrency=2]":                            false,
		"args: [--lock-ttl=30m], env: [{name: KURED_CONCURRENCY, value: 3}]": true,
		"env: [{name: KURED_LOCK_TTL, valueFrom: {}}]":                       false,
		"envFrom: [{}], env: [{name: KURED_CONCURRENCY, value: 1}]":          false,
	} {
		NewWithT(t).Expect(mustFind(t, withContainer(fields)).LeavesLockEntries()).To(Equal(want), fields)
	}
}

func TestUnreadLockSettingsAreNotTakenForOff(t *testing.T) {
	for fields, cause := range map[string]string{
		"envFrom: [{}]": "a ConfigMap or Secret may set",
		"args: [--concurrency=2], env: [{name: KURED_LOCK_TTL, valueFrom: {}}]": "a ConfigMap or Secret may set",
		"args: [--lock-ttl=soon]": `--lock-ttl: "soon" is not a duration`,
		"command: [sh]":           "the container starts sh",
	} {
		NewWithT(t).Expect(mustFind(t, withContainer(fields)).LeavesLockEntries()).Error().To(MatchError(ContainSubstring(cause)), fields)
	}
}
