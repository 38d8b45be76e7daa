package gatekeeper_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("nodegate check", func() {
	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, shut+`
rules:
  - {name: ops, match: {groups: [ops]}, action: allow}
  - {name: jobs, match: {operations: [job]}, action: allow}
  - {name: everyone}`)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
	})

	It("answers for whoever asks, who needs only the chart's checker role", func(ctx SpecContext) {
		erin := newActor(ctx, "erin", "nodegate-checker")
		Eventually(erin.Nodegate).WithArguments(ctx, "check", "node/worker-1").Should(And(HaveField("ExitCode", 2), HaveField("Stdout",
			MatchRegexp(`^GATE +STATE +OPENS IN +DATA AGE +DETAIL\nshut +CLOSED +- +\S+ +no node may be out\n\nclosed: 1 of 1 gate not open for worker-1 \(rule everyone\)`))))

		Expect(must(c.As("erin", "ops")).Nodegate(ctx, "check", "worker-1").Output()).To(Equal("open: rule ops allows the request\n"))
		Expect(erin.Nodegate(ctx, "check", "worker-1", "--for-user=frank", "--for-group=ops").Err()).To(Succeed())
		Expect(erin.Nodegate(ctx, "check", "worker-1", "--operation=job").Stdout).To(say("rule jobs"))
		Expect(erin.Nodegate(ctx, "check", "worker-9")).To(And(HaveField("ExitCode", 1), HaveField("Stderr", say(`"worker-9" not found`))))
	})

	It("knows the chart's exempt users, and points from --as to --for-user", func(ctx SpecContext) {
		erin := newActor(ctx, "erin", "nodegate-checker")
		Eventually(erin.Nodegate).WithArguments(ctx, "check", "worker-1", "--for-user=exempt").
			Should(And(HaveField("ExitCode", 0), HaveField("Stdout", say("open: exempt is in the chart's webhook.exemptUsers"))))
		Expect(c.Nodegate(ctx, "check", "worker-1", "--as=nobody")).To(And(HaveField("ExitCode", 1),
			HaveField("Stderr", say("--for-user system:serviceaccount:NAMESPACE:nobody"))))
	})

	It("waits for the gates to open, but no longer than it is told", func(ctx SpecContext) {
		Expect(alice.Nodegate(ctx, "check", "--wait=1s").ExitCode).To(Equal(2))

		check, stderr := alice.Command(ctx, "nodegate", "check", "worker-1", "--wait=5m"), gbytes.NewBuffer()
		check.Stderr = stderr
		Expect(check.Start()).To(Succeed())
		Eventually(stderr).Should(gbytes.Say("waiting: .*shut is closed"))
		usePolicy(ctx, noGates)
		Expect(check.Wait()).To(Succeed())
	})

	It("reads the sources itself when it is given a policy", func(ctx SpecContext) {
		check := func() cluster.Result {
			command := alice.Command(ctx, "nodegate", "check", "worker-1", "--policy=-", "--namespace=nowhere")
			command.Stdin = strings.NewReader(healthPolicy())
			return cluster.Run(command)
		}
		Expect(check().Err()).To(Succeed())
		fire(ctx, "CephOSDDown")
		Expect(check()).To(And(HaveField("ExitCode", 2), HaveField("Stdout", say("CephOSDDown"))))
	})
})

var _ = Describe("The published state", func() {
	It("lets the example ValidatingAdmissionPolicy hold another tool's work", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		Expect(c.Apply(ctx, example("state-admission-policy.yaml")).Err()).To(Succeed())
		DeferCleanup(func(ctx SpecContext) error {
			return c.Kubectl(ctx, "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "needs-open-gates").Err()
		})
		create := func() error {
			job := cluster.Job(namespace, "")
			job.GenerateName, job.Labels = "rebalance-", map[string]string{"example.com/disruptive": "true"}
			job.Spec.Template.Labels = nil
			return alice.Create(ctx, job)
		}
		Eventually(create).Should(MatchError(say("needs-open-gates", "shut is closed: no node may be out")))
		Expect(alice.Create(ctx, cluster.Job(namespace, "harmless"))).To(Succeed())
		Expect(configMapData(ctx, "nodegate-state")()).To(HaveKeyWithValue("gate.shut", "closed"))

		usePolicy(ctx, oneAtATime)
		Eventually(create).Should(Succeed())
		Expect(alice.Kubectl(ctx, "wait", "-n", home, "configmap/nodegate-state", "--for=jsonpath={.data.state}=open").Err()).To(Succeed())
	})
})
