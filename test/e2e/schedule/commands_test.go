package schedule_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

// succeeds runs nodegate and returns what it printed.
func succeeds(ctx context.Context, args ...string) string {
	GinkgoHelper()
	result := c.Nodegate(ctx, args...)
	GinkgoWriter.Printf("$ nodegate %s\n%s", strings.Join(args, " "), result.Output())
	Expect(result.Err()).To(Succeed())
	return result.Stdout
}

func exitsWith(code int, text string) OmegaMatcher {
	return And(HaveField("ExitCode", code), HaveField("Output()", ContainSubstring(text)))
}

// begin starts nodegate with this input, and leaves it running.
func begin(ctx context.Context, input string, args ...string) *gexec.Session {
	GinkgoHelper()
	cmd := c.Command(ctx, "nodegate", args...)
	cmd.Stdin = strings.NewReader(input)
	session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	return session
}

var _ = Describe("The run commands", func() {
	const name = "v1-34-3"
	var file string
	BeforeEach(func() {
		file = filepath.Join(GinkgoT().TempDir(), "spec.yaml")
		Expect(os.WriteFile(file, []byte("{"+jobSettings+"}"), 0o600)).To(Succeed())
	})

	It("say that nodegate is not installed", func() {
		Expect(beforeInstall).To(exitsWith(1, "nodegate is not installed in this cluster"))
	})

	It("plan without changing anything, and exit 2 on a blocker", func(ctx SpecContext) {
		Expect(succeeds(ctx, "plan", "--to", newVersion, "-f", file)).To(And(
			HavePrefix(oldVersion+" -> "+newVersion+": 3 nodes."), MatchRegexp(`1 +cp-1 .*\n2 +worker-1 .*\n3 +worker-2`)))

		blocked := c.Nodegate(ctx, "plan", "--to", "v1.33.0", "-f", file, "-o", "json")
		Expect(blocked.ExitCode).To(Equal(2))
		var plan v1alpha1.Plan
		Expect(json.Unmarshal([]byte(blocked.Stdout), &plan)).To(Succeed())
		Expect(plan.Blocked()).To(BeTrue())

		Expect(c.Nodegate(ctx, "upgrade", "--to", "v1.33.0", "-f", file, "--yes")).To(exitsWith(2, "BLOCKER"))
		var unborn v1alpha1.ClusterUpgrade
		Expect(json.Unmarshal([]byte(c.Nodegate(ctx, "upgrade", "--to", "v1.33.0", "-f", file, "-o", "json").Stdout), &unborn)).To(Succeed())
		Expect(unborn).To(And(HaveField("Name", ""), HaveField("Status.Phase", v1alpha1.PhaseFailed)))
		Expect(c.Nodegate(ctx, "plan", "--to", newVersion, "--on-blocked", "delete,surge")).To(exitsWith(1, "only surge can be followed"))
		Eventually(ctx, runs).Should(BeEmpty())
		Expect(slack.messages()).To(BeEmpty())
	})

	It("upgrade only after a yes, and have nothing to do a second time", func(ctx SpecContext) {
		upgrade := []string{"upgrade", "--to", newVersion, "-f", file}
		Expect(c.Nodegate(ctx, upgrade...)).To(exitsWith(1, "pass --yes"))
		Eventually(begin(ctx, "n\n", upgrade...)).Should(gexec.Exit(1))
		Eventually(ctx, runs).Should(BeEmpty())

		session := begin(ctx, "Y\r\n", upgrade...)
		Eventually(session).Should(gexec.Exit(0))
		Expect(string(session.Out.Contents())).To(And(
			MatchRegexp(`(?s)^Context: .*3 nodes.*created.*Upgrading +cp-1.*`+name+`  Succeeded.*3/3 nodes done`), Not(ContainSubstring("\x1b"))))
		Expect(nodeInfo(ctx, "worker-2").KubeletVersion).To(Equal(newVersion))

		Expect(succeeds(ctx, upgrade...)).To(ContainSubstring("No node needs any work"))
		Expect(succeeds(ctx, append(upgrade, "-o", "json")...)).To(ContainSubstring(`"phase": "Succeeded"`))
		Expect(succeeds(ctx, "status")).To(HavePrefix("No run is under way. The last one:\n" + name + "  Succeeded"))
		Expect(succeeds(ctx, "logs", "worker-2")).To(And(ContainSubstring("simulated: upgrade worker-2"), Not(ContainSubstring("cp-1"))))
		Expect(c.Nodegate(ctx, "pause", name)).To(exitsWith(1, "already ended"))
	})

	It("reboot the named node alone, and print only JSON when asked", func(ctx SpecContext) {
		Expect(c.Nodegate(ctx, "reboot", "wroker-1")).To(exitsWith(1, `there is no node named "wroker-1"`))
		named, other := nodeInfo(ctx, "worker-1").BootID, nodeInfo(ctx, "worker-2").BootID
		var run v1alpha1.ClusterUpgrade
		Expect(json.Unmarshal([]byte(succeeds(ctx, "reboot", "worker-1", "-f", file, "--yes", "-o", "json")), &run)).To(Succeed())
		Expect(run).To(And(HaveField("Kind", "ClusterUpgrade"), HaveField("Status.Progress", "1/1")))
		Expect(nodeInfo(ctx, "worker-1").BootID).NotTo(Equal(named))
		Expect(nodeInfo(ctx, "worker-2").BootID).To(Equal(other))
	})

	It("do not report success for nodes that they would not reboot", func(ctx SpecContext) {
		Expect(c.Nodegate(ctx, "reboot", "-l", "pool=typo", "--when=Always", "-f", file, "--yes")).To(And(
			HaveField("ExitCode", 2), HaveField("Stdout", ContainSubstring("spec.nodes selects no node"))))

		addDeadNode(ctx)
		Expect(c.Nodegate(ctx, "reboot", "worker-1", "dead", "-f", file, "--yes")).To(exitsWith(1, "node dead would be left out"))
		Expect(succeeds(ctx, "plan", "--to", newVersion, "-f", file)).To(ContainSubstring("labelled nodegate.dev/ignore: dead"))
	})

	It("leave the run going on Ctrl-C, and follow it again while the API server is away", func(ctx SpecContext) {
		alreadyUpgraded(ctx, "worker-1")
		proceed := holdSteps(ctx)
		first := begin(ctx, "", "upgrade", "--to", newVersion, "-f", file, "--yes")
		Eventually(first).Should(gbytes.Say("Upgrading"))
		Eventually(first.Interrupt()).Should(gexec.Exit(1))
		Expect(first.Err).To(gbytes.Say("The run goes on in the cluster"))
		Expect(c.Nodegate(ctx, "reboot", "--yes")).To(exitsWith(1, "run "+name+" has not ended"))

		second, logs := begin(ctx, "", "status", "--watch"), begin(ctx, "", "logs", "--follow")
		Eventually(second).Should(gbytes.Say("Upgrading"))
		Eventually(logs).Should(gbytes.Say("==> upgrade for cp-1"))
		c.StopAPIServer()
		Eventually(second).Should(gbytes.Say("The API server does not answer"))
		Expect(c.StartAPIServer(ctx)).To(Succeed())
		Eventually(second).Should(gbytes.Say("The API server is back"))
		proceed()
		Eventually(second).Should(gexec.Exit(0))
		Expect(second.Err.Contents()).To(BeEmpty(), "client-go's log is not shown")
		Eventually(logs).Should(gexec.Exit(0))
		Expect(logs).To(gbytes.Say("==> upgrade for worker-2"))
	})

	It("explain a failure, then skip the node and take it back", func(ctx SpecContext) {
		failOn("worker-1", "disk full \x1b[2J\n")
		Expect(c.Nodegate(ctx, "upgrade", "--to", newVersion, "-f", file, "--yes")).To(exitsWith(1, "nodegate retry "+name))
		Expect(succeeds(ctx, "status")).To(And(ContainSubstring("disk full"), Not(ContainSubstring("\x1b"))))
		Expect(succeeds(ctx, "logs", name, "worker-1")).To(And(ContainSubstring("live: disk full"), Not(ContainSubstring("\x1b")), Not(ContainSubstring("saved"))))
		Expect(c.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(namespace), client.HasLabels{v1alpha1.RunLabel})).To(Succeed())
		Eventually(func() string { return succeeds(ctx, "logs") }).Should(ContainSubstring("saved: disk full"))

		Expect(succeeds(ctx, "__complete", "skip", "")).To(HavePrefix(name + "\n"))
		Expect(succeeds(ctx, "__complete", "skip", name, "")).To(ContainSubstring("worker-1\n"))
		Expect(c.Nodegate(ctx, "skip", "worker-1")).To(exitsWith(1, "--reason"))
		succeeds(ctx, "skip", name, "worker-1", "--reason", "a new disk comes on Monday")
		awaitRun(ctx, name, v1alpha1.ReasonNodesSkipped)
		Expect(succeeds(ctx, "status")).To(ContainSubstring("worker-1: a new disk comes on Monday"))

		c.HandleSteps(nil)
		succeeds(ctx, "retry")
		succeeds(ctx, "status", "--watch", name)
		Expect(nodeInfo(ctx, "worker-1").KubeletVersion).To(Equal(newVersion))
	})

	It("print a pod's saved output when its log is empty, and name the log on the host", func(ctx SpecContext) {
		c.HandleSteps(func(context.Context, cluster.Step) cluster.StepResult {
			return cluster.StepResult{ExitCode: 1, Message: `{"output":"rolled back","log":"/var/lib/nodegate/a.log"}`}
		})
		startRun(ctx, name, "")
		awaitRun(ctx, name, v1alpha1.ReasonStepFailed)
		Expect(succeeds(ctx, "logs")).To(HaveSuffix("<==\nrolled back\nThe whole log is on the node: /var/lib/nodegate/a.log\n"))
		Expect(c.Nodegate(ctx, "logs", "worker-2")).To(exitsWith(1, "has no pod for worker-2"))
	})

	It("approve, pause, resume and abort", func(ctx SpecContext) {
		startRun(ctx, "first", "paused: true, pools: [{name: canary, approval: true, selector: {matchLabels: {kubernetes.io/hostname: worker-1}}}]")
		awaitRun(ctx, "first", v1alpha1.ReasonPaused)
		Expect(succeeds(ctx, "resume")).To(ContainSubstring("first resumed"))
		awaitRun(ctx, "first", v1alpha1.ReasonAwaitingApproval)
		Expect(succeeds(ctx, "status")).To(ContainSubstring("nodegate resume first"))

		startRun(ctx, "second", "")
		Expect(c.Nodegate(ctx, "abort")).To(exitsWith(1, "name one of first, second"))
		succeeds(ctx, "abort", "second")
		Expect(c.Nodegate(ctx, "status", "--watch", "second")).To(exitsWith(1, "second  Aborted"))

		Expect(succeeds(ctx, "pause", "-o", "yaml")).To(ContainSubstring("paused: true"))
		awaitRun(ctx, "first", v1alpha1.ReasonPaused)
		succeeds(ctx, "resume")
		awaitRun(ctx, "first", v1alpha1.ReasonAwaitingApproval)
		Expect(nodeInfo(ctx, "worker-2").KubeletVersion).To(Equal(oldVersion))
		Expect(succeeds(ctx, "resume")).To(ContainSubstring("first approved"))
		awaitRun(ctx, "first", v1alpha1.ReasonSucceeded)
	})
})
