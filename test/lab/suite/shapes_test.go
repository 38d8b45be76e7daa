//go:build lab

package suite

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/lab"
)

var _ = Describe("Three control planes", Ordered, Label("long", "ha"), func() {
	useLab(lab.Options{Version: oldVersion, ControlPlanes: 3, Workers: 1})

	It("are upgraded one at a time, before the worker", func(ctx context.Context) {
		seen := observe(ctx, func() { Expect(nodegate(ctx, "upgrade", "--to", newVersion, "--yes")).To(exitWith(0)) })

		expectEverythingAt(ctx, newVersion)
		Expect(seen.MostCordoned).To(Equal(1))
		var commands []string
		for _, node := range []string{"cp1", "cp2", "cp3"} {
			Expect(seen.CordonedAt).To(HaveKeyWithValue(node, BeTemporally("<", seen.CordonedAt["worker1"])))
			Expect(kubectl(ctx, "get", "pod", "etcd-"+node, "--namespace=kube-system", "--output=jsonpath={.status.containerStatuses[0].ready}")).To(Equal("true"))
			// Each node has also rehearsed both.
			commands = append(commands, strings.Fields(on(ctx, node, `grep -rhv -e --dry-run /var/lib/nodegate/tasks | sed -n 's/.* + kubeadm upgrade \([a-z]*\).*/\1/p'`))...)
		}
		Expect(commands).To(ConsistOf("apply", "node", "node"))
	})
})

var _ = Describe("A cluster two minor versions behind", Ordered, Label("long", "chain"), func() {
	const oldest = "v1.32.3"
	useLab(lab.Options{Version: oldest, ControlPlanes: 1, Workers: 1})

	It("goes through the one between, with a snapshot before each", func(ctx context.Context) {
		seen := observe(ctx, func() { Expect(nodegate(ctx, "upgrade", "--to", newVersion, "--yes")).To(exitWith(0)) })

		expectEverythingAt(ctx, newVersion)
		Expect(seen.KubeletVersions).To(HaveEach(Equal([]string{oldest, oldVersion, newVersion})))
		Expect(glob(cluster.Path("cp1", "/var/lib/nodegate/snapshots/*"))).To(HaveLen(2))
	})
})

var _ = Describe("A single node", Ordered, Label("long", "single"), func() {
	useLab(lab.Options{Version: oldVersion, ControlPlanes: 1})

	It("is upgraded and rebooted by a controller that stays on it", func(ctx context.Context) {
		before := controllerPods(ctx)

		Expect(nodegate(ctx, "upgrade", "--to", newVersion, "--reboot=Always", "--yes")).To(exitWith(0))

		expectEverythingAt(ctx, newVersion)
		Expect(boots(ctx)).To(Equal(map[string]int{"cp1": 2}))
		for _, pod := range before {
			Expect(controllerPods(ctx)).To(ContainElement(HaveField("UID", pod.UID)))
		}
	})
})
