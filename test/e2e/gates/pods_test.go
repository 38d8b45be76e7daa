package gates_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

// runDaemonSet runs pods labelled k8s-app=name on the three workers, and returns them by node.
func runDaemonSet(ctx context.Context, name string) map[string]string {
	GinkgoHelper()
	template := cluster.PodTemplate(name)
	template.Labels["k8s-app"] = name
	Expect(c.Create(ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	})).To(Succeed())
	pods, err := c.AwaitReady(ctx, namespace, name, 3)
	Expect(err).NotTo(HaveOccurred())
	byNode := map[string]string{}
	for i := range pods {
		byNode[pods[i].Spec.NodeName] = pods[i].Name
	}
	return byNode
}

func makeUnready(ctx context.Context, pod string) {
	GinkgoHelper()
	kubectl(ctx, "annotate", "pod", pod, "--namespace", namespace, cluster.NeverReady+"=true")
}

var _ = Describe("Gates on pods", func() {
	It("hold for a pod that is not Ready or missing, except on the target", func(ctx SpecContext) {
		col := collect(oneGate(fmt.Sprintf("podsReady: {namespace: %s, selector: app=cni}", namespace)), gates.Options{})
		Expect(col.gate()).To(Equal("unknown: there is no pod in " + namespace + " with app=cni"))
		pods := runDaemonSet(ctx, "cni")
		Eventually(col.gate).Should(Equal("open: 3 of 3 pods Ready"))

		makeUnready(ctx, pods["worker-1"])
		Eventually(col.gate).Should(Equal("open: 2 of 3 pods Ready"))
		makeUnready(ctx, pods["worker-2"])
		Eventually(col.gate).Should(Equal("closed: " + namespace + "/" + pods["worker-2"] + " is not Ready"))

		By("keeping the DaemonSet from replacing a pod")
		kubectl(ctx, "create", "quota", "no-pods", "--namespace", namespace, "--hard=pods=0")
		Eventually(func() error {
			return c.Kubectl(ctx, "run", "probe", "--image=none", "--namespace", namespace, "--dry-run=server").Err()
		}).ShouldNot(Succeed())
		kubectl(ctx, "delete", "pod", pods["worker-2"], "--namespace", namespace)
		Eventually(col.gate).Should(Equal("closed: DaemonSet " + namespace + "/cni has no pod on worker-2"))
	})

	It("hold while a selected pod is on the target, and see no other pod", func(ctx SpecContext) {
		col := collect(oneGate("noPods: {selector: app=backup}"), gates.Options{})
		for _, name := range []string{"bystander", "backup"} {
			template := cluster.PodTemplate(name)
			template.Namespace, template.Name, template.Spec.NodeName = namespace, name, "worker-1"
			Expect(c.Create(ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})).To(Succeed())
		}
		Eventually(col.gate).Should(Equal("closed: worker-1 runs " + namespace + "/backup"))
		kubectl(ctx, "label", "pod", "backup", "--namespace", namespace, "app-")
		Eventually(col.gate).Should(Equal("open: no pod with app=backup is on worker-1"))
	})
})
