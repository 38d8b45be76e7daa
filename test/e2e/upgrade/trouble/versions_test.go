package trouble_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// upgradesOf lists the versions that Jobs were told to install on a node, in order.
func upgradesOf(node string) []string {
	var versions []string
	for _, step := range steps.All() {
		if step.Name == "upgrade" && step.Node == node {
			versions = append(versions, step.Env["NODEGATE_TO_VERSION"])
		}
	}
	return versions
}

var _ = Describe("versions that differ only in their suffix", func() {
	to := func(version string) string { return "version: " + version + "\nsnapshot: {skip: true}\n" + jobExecutor }

	DescribeTable("are upgraded", func(ctx context.Context, from, target string) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, from)...)
		rig.Start(ctx, to(target)).Succeeds(ctx)
		Expect(rig.Versions(ctx)).To(HaveEach(target))
	},
		Entry("to the next build", "v1.33.4+k3s1", "v1.33.4+k3s2"),
		Entry("to a build with more digits", "v1.33.4+k3s2", "v1.33.4+k3s10"),
		Entry("from a release candidate", "v1.34.0-rc.1", "v1.34.0"),
	)

	It("are not downgraded", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, "v1.33.4+k3s10")...)
		status := rig.Start(ctx, to("v1.33.4+k3s2")).Await(ctx, v1alpha1.PhaseFailed, v1alpha1.ReasonPreflightFailed)
		Expect(status.Message).To(ContainSubstring("downgrade"))
	})
})

var _ = Describe("a worker two minors behind passes through the minor between", func() {
	const ancient, via = "v1.32.3", "via: [" + rig.OldVersion + "]\n"
	migration := rig.Hooks(`name: migrate, when: BeforeUpgrade, to: "1.33.x"`)

	// joinLate starts a run, and adds such a worker while the last hop is on worker-1.
	joinLate := func(ctx context.Context, spec string) rig.Run {
		steps.On("upgrade worker-1", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			if step.Env["NODEGATE_TO_VERSION"] == rig.NewVersion {
				if err := c.AddNodes(ctx, cluster.Node{Name: "late", Version: ancient}); err != nil {
					return cluster.StepResult{ExitCode: 1, Message: err.Error()}
				}
			}
			return c.SimulateStep(ctx, step)
		})
		return rig.Start(ctx, spec)
	}

	It("if it lags from the start", func(ctx context.Context) {
		rig.AddNodes(ctx, append(cluster.Nodes(1, 0, rig.OldVersion), cluster.Nodes(0, 1, ancient)...)...)
		rig.Start(ctx, byHost+"snapshot: {skip: true}\n"+migration).Succeeds(ctx)
		Expect(upgradesOf("worker-1")).To(HaveExactElements(HavePrefix("v1.33."), rig.NewVersion))
		Expect(steps.Titles()).To(ContainElement("migrate worker-1"))
	})

	It("if it joins after that hop", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, ancient)...)
		joinLate(ctx, rig.ByJob+via+migration).Succeeds(ctx)
		Expect(upgradesOf("late")).To(Equal([]string{rig.OldVersion, rig.NewVersion}))
		Expect(upgradesOf("cp-1")).To(HaveLen(2))
		Expect(steps.Titles()).To(ContainElement("migrate late"))
	})

	It("if it joins a run without that hop, at the patch that the packages have", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		joinLate(ctx, byHost).Succeeds(ctx)
		Expect(upgradesOf("late")).To(Equal([]string{"v1.33.9", rig.NewVersion}))
	})

	It("if it joins a run without that hop, once a person has named the patch", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		run := joinLate(ctx, rig.ByJob)
		run.Shows(ctx, SatisfyAll(HaveField("Phase", v1alpha1.PhaseFailed), HaveField("Message", ContainSubstring("spec.via"))))
		Expect(upgradesOf("late")).To(BeEmpty())

		run.Steer(ctx, `"via":["`+rig.OldVersion+`"],"retries":1`)
		run.Succeeds(ctx)
		Expect(upgradesOf("late")).To(Equal([]string{rig.OldVersion, rig.NewVersion}))
	})
})
