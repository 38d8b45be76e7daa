//go:build lab

package suite

import (
	"context"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/lab"
)

var _ = Describe("The operator's day", Ordered, Label("long", "day"), func() {
	useLab(lab.Standard)
	run := func(ctx context.Context, args ...string) result { return execute(ctx, nil, "nodegate", args...) }
	says := func(code int, pattern string) OmegaMatcher {
		return And(exitWith(code), HaveField("Output", MatchRegexp(pattern)))
	}
	BeforeAll(func(ctx context.Context) {
		Expect(cluster.PublishImage(ctx)).To(Succeed())
		on(ctx, "worker1", "rm -f /dev/zigbee; "+makeDevice)
		kubectl(ctx, "apply", "--filename=testdata/services.yaml")
		awaitServices(ctx)
	})

	It("finds a pending reboot under a suspended schedule", func(ctx context.Context) {
		on(ctx, "worker1", "touch /var/run/reboot-required")
		Expect(execute(ctx, []byte(`---
{apiVersion: nodegate.dev/v1alpha1, kind: UpgradeSchedule, metadata: {name: nightly}, spec: {schedule: "@yearly", mode: Reboots, suspend: true}}`),
			"kubectl", "apply", "--filename=-")).To(exitWith(0))
		Eventually(run).WithArguments(ctx, "status").Should(And(
			says(0, `(?s)worker1 +required +\S+ +schedule nightly is suspended.*last looked`), Not(says(0, `worker2 +(required|unknown)`))))
	})

	It("swaps a disk with the node powered off", func(ctx context.Context) {
		Expect(run(ctx, "take", "worker1", "--reason=new disk", "--wait", "--yes")).To(says(0, `(?s)zigbee-\S+ +Down.*worker1 is drained`))
		on(ctx, "worker1", "systemd-run --on-active=1 systemctl poweroff")
		Eventually(func() error {
			_, err := cluster.Exec(ctx, "worker1", "true")
			return err
		}).Should(MatchError(ContainSubstring("is not running")))
		Expect(run(ctx, "check", "worker2")).To(exitWith(2))

		By("keeping it cordoned when it is released too soon, while its Node still says Ready")
		Expect(run(ctx, "release", "worker1", "--wait=false")).To(exitWith(0))
		Eventually(run).WithArguments(ctx, "status").Should(says(0, "Verifying: its smoke test's pod has not ended"))
		Consistently(cordoned, 10*time.Second, time.Second).WithContext(ctx).Should(ConsistOf("worker1"))

		By("giving it an empty disk for its pods, and a boot that brings its device back")
		Expect(os.RemoveAll(cluster.Path("worker1", "/var/lib/kubelet/pods"))).To(Succeed())
		Expect(cluster.PowerOn(ctx, "worker1")).To(Succeed())
		on(ctx, "worker1", "rm -f /dev/zigbee; "+makeDevice)
		Expect(run(ctx, "release", "worker1")).To(says(0, `worker1 is back in service\n`))
		Expect(cordoned(ctx)).To(BeEmpty())
		awaitServices(ctx)
		Eventually(run).WithArguments(ctx, "history", "worker1").Should(says(0, `taken for \S+  +.*"new disk"; moved .*Deployment default/zigbee`))
		Eventually(kubectl).WithArguments(ctx, "get", "node", "worker1", "--output=jsonpath={.status.conditions[*].reason}").ShouldNot(ContainSubstring("Nodegate"))
	})
})
