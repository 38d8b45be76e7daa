package schedule_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

const (
	everySecond = `schedule: "@every 1s"`
	notSoon     = `schedule: "@every 1000h"`
	jobTemplate = "template: {" + jobSettings + "}"
)

// applySchedule always names the mock, so that no schedule falls back to the real repository.
func applySchedule(ctx context.Context, name string, repository *repositoryMock, fields string) {
	GinkgoHelper()
	Expect(c.Apply(ctx, fmt.Sprintf("apiVersion: nodegate.dev/v1alpha1\nkind: UpgradeSchedule\nmetadata: {name: %s}\nspec: {repository: %q, %s}",
		name, repository.url, fields)).Err()).To(Succeed())
}

func awaitSchedule(ctx context.Context, name string, reason v1alpha1.ScheduleReason, message string) *v1alpha1.UpgradeSchedule {
	GinkgoHelper()
	s := &v1alpha1.UpgradeSchedule{}
	Eventually(func(g Gomega) {
		g.Expect(c.Client.Get(ctx, client.ObjectKey{Name: name}, s)).To(Succeed())
		g.Expect(s.Status.ObservedGeneration).To(Equal(s.Generation))
		ready := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ReadyCondition)
		g.Expect(ready).To(And(HaveField("Reason", string(reason)), HaveField("Message", ContainSubstring(message))))
		g.Expect(meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ReadyCondition)).To(Equal(reason.Ready()))
	}).Should(Succeed())
	return s
}

// awaitTick returns once a schedule has acted on a tick that is still to come.
func awaitTick(ctx context.Context, name string) {
	GinkgoHelper()
	now := time.Now()
	Eventually(func(g Gomega) {
		s := &v1alpha1.UpgradeSchedule{}
		g.Expect(c.Client.Get(ctx, client.ObjectKey{Name: name}, s)).To(Succeed())
		g.Expect(s.Status.LastScheduleTime).To(And(Not(BeNil()), HaveField("Time", BeTemporally(">", now))))
	}).Should(Succeed())
}

var _ = Describe("An UpgradeSchedule", func() {
	var repository *repositoryMock
	BeforeEach(func() { repository = newRepositoryMock(oldVersion) })

	It("only reports by default, and tells of each release once", func(ctx SpecContext) {
		applySchedule(ctx, "watch", repository, everySecond)
		awaitSchedule(ctx, "watch", v1alpha1.ScheduleUpToDate, oldVersion+" is the newest release")

		repository.publish("v1.34.2", newVersion)
		awaitSchedule(ctx, "watch", v1alpha1.ScheduleReleaseAvailable, "nodegate plan --to "+newVersion)
		Eventually(ctx, scrape).Should(And(
			ContainSubstring(`nodegate_release_available{schedule="watch",version="%s"} 1`, newVersion),
			ContainSubstring(`nodegate_release_check_timestamp_seconds{schedule="watch"}`)))
		Expect(c.Nodegate(ctx, "status").Stdout).To(MatchRegexp(`watch +Report +in \ds +` + newVersion))

		restartController(ctx)
		awaitTick(ctx, "watch")
		repository.publish("v1.35.0")
		Eventually(slack.messages).Should(HaveExactElements(
			HavePrefix("Schedule watch: Found Kubernetes "+newVersion+"."), HavePrefix("Schedule watch: Found Kubernetes v1.35.0.")))
		Expect(runs(ctx)).To(BeEmpty())

		Expect(c.Kubectl(ctx, "delete", "upgradeschedule", "watch").Err()).To(Succeed())
		Eventually(ctx, scrape).ShouldNot(ContainSubstring(`schedule="watch"`))
	})

	It("finishes a half-done upgrade, then takes the newest patch, and leaves the minor", func(ctx SpecContext) {
		Expect(c.SetKubeletVersion(ctx, "worker-2", "v1.34.0")).To(Succeed())
		repository.publish("v1.34.2", newVersion, "v1.35.0")
		applySchedule(ctx, "patches", repository, everySecond+", mode: Patches, "+jobTemplate)

		awaitSchedule(ctx, "patches", v1alpha1.ScheduleReleaseAvailable, "v1.35.0 is available; this schedule installs only patches")
		awaitTick(ctx, "patches")
		Expect(runs(ctx)).To(HaveExactElements(HaveField("Spec.Version", BeEquivalentTo(oldVersion)), HaveField("Spec.Version", BeEquivalentTo(newVersion))))
		Expect(runs(ctx)).To(HaveEach(And(
			HaveField("Labels", HaveKeyWithValue(v1alpha1.ScheduleLabel, "patches")), HaveField("OwnerReferences", BeEmpty()))))
		Expect(nodeInfo(ctx, "worker-2").KubeletVersion).To(Equal(newVersion))

		applySchedule(ctx, "patches", repository, everySecond+", mode: Patches, historyLimit: 1, "+jobTemplate)
		Eventually(ctx, runs).Should(HaveExactElements(HaveField("Spec.Version", BeEquivalentTo(newVersion))))
	})

	It("holds a release back until it has known it long enough, then starts the next minor", func(ctx SpecContext) {
		repository.publish("v1.35.0")
		applySchedule(ctx, "minors", repository, everySecond+", mode: Minors, minReleaseAge: 72h, "+jobTemplate)
		s := awaitSchedule(ctx, "minors", v1alpha1.ScheduleReleaseAvailable, "v1.35.0 is held back by minReleaseAge")
		awaitTick(ctx, "minors")
		Expect(runs(ctx)).To(BeEmpty())

		older := s.DeepCopy()
		older.Status.Releases[0].FirstSeen.Time = time.Now().Add(-73 * time.Hour)
		Expect(c.Client.Status().Patch(ctx, older, client.MergeFrom(s))).To(Succeed())
		Eventually(ctx, runs).Should(ContainElement(HaveField("Spec.Version", BeEquivalentTo("v1.35.0"))))
	})

	It("never takes a failed look-up for being up to date", func(ctx SpecContext) {
		applySchedule(ctx, "blind", newRepositoryMock(), notSoon)
		s := awaitSchedule(ctx, "blind", v1alpha1.ScheduleLookupFailed, "HTTP 403")
		Expect(s.Status.LastCheckTime).To(BeNil())
		Eventually(ctx, scrape).Should(ContainSubstring(`nodegate_schedule_ready{mode="Report",schedule="blind"} 0`))

		applySchedule(ctx, "blind", newRepositoryMock(), notSoon)
		awaitSchedule(ctx, "blind", v1alpha1.ScheduleLookupFailed, "HTTP 403")
		repository.publish(newVersion)
		applySchedule(ctx, "blind", repository, notSoon)
		Eventually(slack.messages).Should(HaveExactElements(ContainSubstring("not known whether there is a new release"), ContainSubstring("Found")))
	})

	It("says what is wrong with it, and starts nothing while suspended or before its tick", func(ctx SpecContext) {
		repository.publish(newVersion)
		applySchedule(ctx, "idle", repository, everySecond+", mode: Patches, timeZone: London")
		awaitSchedule(ctx, "idle", v1alpha1.ScheduleInvalid, `timeZone "London" is not an IANA name`)

		applySchedule(ctx, "idle", repository, everySecond+", mode: Reboots, template: {nodes: {matchLabels: {pool: typo}}}")
		awaitSchedule(ctx, "idle", v1alpha1.ScheduleInvalid, "template.nodes selects no node")

		applySchedule(ctx, "idle", repository, everySecond+", mode: Patches, suspend: true")
		Expect(awaitSchedule(ctx, "idle", v1alpha1.ScheduleSuspended, "").Status.NextScheduleTime).To(BeNil())

		applySchedule(ctx, "idle", repository, `schedule: "0 3 29 2 *", mode: Patches, timeZone: Asia/Tokyo`)
		s := awaitSchedule(ctx, "idle", v1alpha1.ScheduleReleaseAvailable, newVersion)
		Expect(s.Status.NextScheduleTime.UTC().Format("01-02 15:04")).To(Equal("02-28 18:00"))
		Expect(runs(ctx)).To(BeEmpty())

		refused := c.Kubectl(ctx, "patch", "upgradeschedule", "idle", "--type=merge", `--patch={"spec":{"mode":"Reboots","template":{"reboot":"Never"}}}`)
		Expect(refused.Stderr).To(ContainSubstring("mode Reboots has nothing to do"))
	})

	It("starts nothing beside a failed run or another schedule's, and ignores plans", func(ctx SpecContext) {
		failOn("cp-1", "no")
		startRun(ctx, "by-hand", "")
		awaitRun(ctx, "by-hand", v1alpha1.ReasonStepFailed)
		Expect(c.Apply(ctx, "apiVersion: nodegate.dev/v1alpha1\nkind: ClusterUpgrade\nmetadata: {name: a-plan}\nspec: {planOnly: true, version: v1.30.0}").Err()).To(Succeed())
		awaitRun(ctx, "a-plan", v1alpha1.ReasonPreflightFailed)
		for _, name := range []string{"one", "two"} {
			applySchedule(ctx, name, repository, everySecond+", mode: Reboots, template: {reboot: Always, "+jobSettings+"}")
			awaitSchedule(ctx, name, v1alpha1.ScheduleRunActive, "until by-hand has ended")
		}
		awaitTick(ctx, "one")
		Expect(runs(ctx)).To(HaveLen(2))

		holdSteps(ctx)
		Expect(c.Nodegate(ctx, "abort").Err()).To(Succeed())
		Eventually(ctx, runs).Should(ContainElement(HaveField("Status.Reason", v1alpha1.ReasonRebooting)))
		awaitTick(ctx, "one")
		awaitTick(ctx, "two")
		// If both ticks came before either run had begun, the second run queues.
		all, err := runs(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(len(all)).To(BeNumerically("<=", 4))
		Expect(slices.DeleteFunc(all, func(run v1alpha1.ClusterUpgrade) bool { return len(run.Status.Active) == 0 })).To(HaveLen(1))
	})

	It("queues behind a run that another schedule has begun at the same tick", func(ctx SpecContext) {
		tick := time.Now().Add(-time.Minute).UTC()
		suffix := tick.Format("-20060102-150405")
		holdSteps(ctx)
		startRun(ctx, "one"+suffix, "")
		Expect(c.Kubectl(ctx, "label", "clusterupgrade", "one"+suffix, v1alpha1.ScheduleLabel+"=one").Err()).To(Succeed())
		awaitRun(ctx, "one"+suffix, v1alpha1.ReasonUpgrading)
		applySchedule(ctx, "two", repository, notSoon+", mode: Reboots, template: {reboot: Always, "+jobSettings+"}")
		awaitSchedule(ctx, "two", v1alpha1.ScheduleRunActive, "until one-")

		Expect(c.Kubectl(ctx, "patch", "upgradeschedule/two", "--subresource=status", "--type=merge",
			"-p", fmt.Sprintf(`{"status":{"nextScheduleTime":%q}}`, tick.Format(time.RFC3339))).Err()).To(Succeed())
		restartController(ctx)
		awaitRun(ctx, "two"+suffix, v1alpha1.ReasonQueued)
	})

	It("starts a tick that it missed while down, and only once if it dies before recording that", func(ctx SpecContext) {
		applySchedule(ctx, "reboots", repository, notSoon+", mode: Reboots, "+jobTemplate)
		tick := time.Now().Add(-10 * time.Minute).Truncate(time.Second)
		name := "reboots" + tick.UTC().Format("-20060102-150405")
		comeBackWithTickDue := func() {
			s := awaitSchedule(ctx, "reboots", v1alpha1.ScheduleWaiting, "")
			release.Replicas[0].Stop()
			s.Status.NextScheduleTime, s.Status.LastRun = new(metav1.NewTime(tick)), ""
			Expect(c.Client.Status().Update(ctx, s)).To(Succeed())
			Expect(release.Replicas[0].Start(ctx)).To(Succeed())
			Eventually(func() string {
				return c.Kubectl(ctx, "get", "upgradeschedule/reboots", "-o=jsonpath={.status.lastRun}").Stdout
			}).Should(Equal(name))
		}

		comeBackWithTickDue()
		Expect(runs(ctx)).To(HaveExactElements(HaveField("Spec.Reboot", v1alpha1.RebootIfRequired)))
		c.Nodegate(ctx, "abort", name) // It may have ended by itself.
		comeBackWithTickDue()
		Expect(runs(ctx)).To(HaveExactElements(HaveField("Name", name)))
	})
})
