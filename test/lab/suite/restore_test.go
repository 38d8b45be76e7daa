//go:build lab

package suite

import (
	"context"
	"os"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/hack/programs"
	"github.com/nodegate/nodegate/test/lab"
)

var _ = Describe("The manual's restore of etcd", Ordered, Label("long", "restore"), func() {
	useLab(lab.Options{Version: oldVersion, ControlPlanes: 1, Workers: 1})

	It("takes an upgraded cluster whose data is lost back to the snapshot", func(ctx context.Context) {
		kubectl(ctx, "create", "configmap", "before")
		Expect(nodegate(ctx, "upgrade", "--to", newVersion, "--name=first", "--yes")).To(exitWith(0))
		kubectl(ctx, "create", "configmap", "after")
		on(ctx, "cp1", "rm /var/lib/etcd/member/wal/*; echo damaged >/var/lib/etcd/member/snap/db; pkill -KILL -x etcd || :")
		Eventually(func() result { return execute(ctx, nil, "kubectl", "get", "configmap/before", "--request-timeout=3s") }).Should(exitWith(1))

		page, err := os.ReadFile("../../../docs/restore-etcd.md")
		Expect(err).NotTo(HaveOccurred())
		etcdutl, err := os.ReadFile(program(ctx, programs.Etcdutl))
		Expect(err).NotTo(HaveOccurred())
		// The page leaves three things to its reader: fetching etcdutl, choosing the snapshot and listing the members.
		Expect(os.WriteFile(cluster.Path("cp1", "/usr/local/bin/etcdutl"), etcdutl, 0o700)).To(Succeed()) //nolint:gosec // It is a program.
		script := []string{
			"cp -p /var/lib/nodegate/snapshots/*.db /root/snapshot.db",
			`MEMBERS=$(sed -n 's/.*--initial-cluster=//p' /etc/kubernetes/manifests/etcd.yaml)`,
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
			script = append(script, string(block[1]))
		}
		GinkgoWriter.Println(on(ctx, "cp1", `timeout 10m sh -euxc "$1"`, strings.Join(script, "\n")))

		Expect(kubectl(ctx, "get", "--raw=/version")).To(ContainSubstring(oldVersion))
		Expect(kubectl(ctx, "get", "configmaps", "--output=name")).To(And(ContainSubstring("configmap/before"), Not(ContainSubstring("configmap/after"))))
		Eventually(getRun).WithArguments(ctx, "first").Should(HaveField("Status.Phase", v1alpha1.PhaseAborted))
		Eventually(func() result { return execute(ctx, nil, "nodegate", "doctor") }).Should(exitWith(0))
		Expect(cordoned(ctx)).To(BeEmpty())
	})

	It("leaves kubelets ahead of the control plane, which another run mends", func(ctx context.Context) {
		Eventually(func() result { return nodegate(ctx, "plan", "--to", newVersion) }).Should(
			And(exitWith(0), HaveField("Output", ContainSubstring("newer than the control plane"))))
		Expect(nodegate(ctx, "upgrade", "--to", newVersion, "--name=second", "--yes")).To(exitWith(0))
		expectEverythingAt(ctx, newVersion)
	})
})
