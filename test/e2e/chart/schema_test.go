package chart_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("A run's schema", Ordered, func() {
	BeforeAll(func(ctx SpecContext) { install(ctx, cluster.InstallOptions{}) })
	try := func(ctx SpecContext, fields string) error {
		return c.Apply(ctx, fmt.Sprintf("{apiVersion: nodegate.dev/v1alpha1, kind: ClusterUpgrade, metadata: {name: dry}, spec: {reboot: Always, %s}}", fields), "--dry-run=server").Err()
	}

	It("takes durations as a policy does", func(ctx SpecContext) {
		Expect(try(ctx, "drain: {timeout: 1d, retryAfter: 2d12h}, rebootDelay: 1.5s")).To(Succeed())
		Expect(try(ctx, "drain: {timeout: 90 min, retryAfter: 2w}, rebootDelay: 1 day")).To(Succeed())
	})

	DescribeTable("says in words what to write", func(ctx SpecContext, fields, advice string) {
		Expect(try(ctx, fields)).To(MatchError(And(ContainSubstring(advice), Not(ContainSubstring("^")))))
	},
		Entry("for a duration", "drain: {timeout: a day}", "such as 90s, 1h30m or 2d"),
		Entry("for an empty duration", `drain: {timeout: ""}`, "such as 90s, 1h30m or 2d"),
		Entry("for a version", "version: v1.34", "exact Kubernetes version"),
		Entry("for a path", "sentinel: {path: reboot-required}", "absolute path"),
		Entry("for a name", "pools: [{name: Rack_1}]", "lower-case letters"),
	)
})
