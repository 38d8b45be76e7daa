package trouble_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// refuse has the API server deny the updates of a resource that meet a condition, until the spec ends.
// It returns once it refuses the kubectl command, which is only tried.
func refuse(ctx context.Context, resource, condition string, command ...string) {
	GinkgoHelper()
	const objects = "validatingadmissionpolicy,validatingadmissionpolicybinding"
	Expect(c.Apply(ctx, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refusal}
spec:
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: [v1], operations: [UPDATE], resources: [%s]}]}
  validations: [{expression: %q, message: refused by the platform team}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refusal}
spec: {policyName: refusal, validationActions: [Deny]}
`, resource, "!("+condition+")")).Err()).To(Succeed())
	DeferCleanup(func(ctx context.Context) { rig.Kubectl(ctx, "delete", objects, "refusal") })
	Eventually(func() string { return c.Kubectl(ctx, append(command, "--dry-run=server")...).Output() }).Should(ContainSubstring("platform team"))
}

var _ = Describe("a step whose requests are refused", func() {
	Context("when it scales a workload back up", func() {
		var run rig.Run
		BeforeEach(func(ctx context.Context) {
			rig.AddNodes(ctx, cluster.Nodes(1, 1, rig.OldVersion)...)
			namespace := rig.NewNamespace(ctx)
			Expect(c.Create(ctx, cluster.Deployment(namespace, "operator", 2))).To(Succeed())
			var finish func()
			run, finish = startHeldIn(ctx, rig.ByJob+"scaleDownDuring: [{kind: Deployment, name: operator, namespace: "+namespace+"}]", "upgrade cp-1")
			refuse(ctx, "deployments/scale", "request.namespace == '"+namespace+"'",
				"patch", "deployment/operator", "-n", namespace, "--subresource=scale", "--type=merge", `--patch={"spec":{"replicas":2}}`)
			run.Steer(ctx, impatient)
			finish()
		})

		It("fails the run with the cause, also after a retry, and an abort ends it with a note", func(ctx context.Context) {
			Expect(run.Await(ctx, v1alpha1.PhaseFailed, v1alpha1.ReasonDeadlineExceeded).Message).To(ContainSubstring("platform team"))
			run.Steer(ctx, `"retries":1`)
			Eventually(rig.Kubectl).WithArguments(ctx, "get", "clusterupgrade", string(run), "--output=jsonpath={.status.retries}").Should(Equal("1"))
			Expect(run.Await(ctx, v1alpha1.PhaseFailed, v1alpha1.ReasonDeadlineExceeded).Message).To(ContainSubstring("platform team"))
			Expect(aborts(ctx, run).Notes).To(ContainElement(ContainSubstring("/operator")))
		})

		It("does not hold the run's deletion", func(ctx context.Context) {
			rig.Kubectl(ctx, "delete", "clusterupgrade", string(run), "--timeout="+rig.Patience.String())
			Expect(rig.Traces(ctx)).To(BeEmpty())
		})
	})

	It("does not hold an abort when it puts a node back", func(ctx context.Context) {
		rig.AddNodes(ctx, append(cluster.Nodes(1, 0, rig.NewVersion), cluster.Node{Name: "pinned", Version: rig.OldVersion})...)
		run, _ := startHeldInDrain(ctx, rig.ByJob, "pinned")
		refuse(ctx, "nodes", "object.metadata.name == 'pinned' && !has(object.spec.unschedulable)", "uncordon", "pinned")
		run.Steer(ctx, impatient)
		Expect(aborts(ctx, run).Notes).To(ContainElement(ContainSubstring("pinned")))
	})
})
