package trouble_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("the executor's kind", func() {
	It("can be changed between nodes, but not under one", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		run, finish := startHeldIn(ctx, rig.ByJob, "upgrade worker-1")
		edit := func(executor string) cluster.Result {
			return c.Kubectl(ctx, "patch", "clusterupgrade", string(run), "--type=merge", "--patch", "spec: {executor: "+executor+"}")
		}
		const toReplace = "{job: null, replace: {create: " + rig.Template + ", remove: " + rig.Template + "}}"
		for _, executor := range []string{toReplace, "{job: null, ssh: {secretName: ssh}}", "{job: null, host: {}}", "null"} {
			Expect(edit(executor).Err()).To(MatchError(ContainSubstring("executor")), executor)
		}
		Expect(edit("{job: {template: {spec: {backoffLimit: 2}}}}").Err()).To(Succeed(), "a template can be mended")

		run.Steer(ctx, `"paused":true`)
		finish()
		run.Await(ctx, v1alpha1.PhasePaused, v1alpha1.ReasonPaused)
		Expect(edit(toReplace).Err()).To(Succeed())
		steps.On("create", rig.JoinAs("fresh"))
		run.Steer(ctx, `"paused":false`)
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-1", "create worker-2", "remove worker-2"}))
	})
})
