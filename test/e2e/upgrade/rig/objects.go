package rig

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/test/cluster"
)

// AddNodes adds Ready nodes.
func AddNodes(ctx context.Context, nodes ...cluster.Node) {
	GinkgoHelper()
	Expect(c.AddNodes(ctx, nodes...)).To(Succeed())
}

// AddWorkers adds old workers to a control plane that needs no upgrade.
func AddWorkers(ctx context.Context, count int) {
	GinkgoHelper()
	AddNodes(ctx, append(cluster.Nodes(1, 0, NewVersion), cluster.Nodes(0, count, OldVersion)...)...)
}

// Nodes reads every Node.
func Nodes(ctx context.Context) []corev1.Node {
	GinkgoHelper()
	list, err := c.Clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	Expect(err).NotTo(HaveOccurred())
	return list.Items
}

// Node reads one.
func Node(ctx context.Context, name string) *corev1.Node {
	GinkgoHelper()
	node, err := c.Clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	Expect(err).NotTo(HaveOccurred())
	return node
}

// Observe is [cluster.Observe] for a core resource, until the spec ends.
func Observe[T client.Object](ctx context.Context, resource, namespace string, example T, check func(map[string]T)) *cluster.Observer {
	GinkgoHelper()
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	DeferCleanup(stop)
	observer, err := cluster.Observe(life, cluster.Source{Group: c.Clientset.CoreV1().RESTClient(), Resource: resource, Namespace: namespace}, example, check)
	Expect(err).NotTo(HaveOccurred())
	return observer
}

// Kubectl must succeed, and returns what it printed.
func Kubectl(ctx context.Context, args ...string) string {
	GinkgoHelper()
	result := c.Kubectl(ctx, args...)
	Expect(result.Err()).NotTo(HaveOccurred())
	return result.Output()
}

// NewNamespace is emptied when the spec ends, so that its pods do not land on the next spec's nodes.
func NewNamespace(ctx context.Context) string {
	GinkgoHelper()
	namespace, err := c.NewNamespace(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func(ctx context.Context) {
		Kubectl(ctx, "delete", "deployments,daemonsets,pdb,pods", "--all", "--wait=false", "-n", namespace)
	})
	return namespace
}

// Replicas is how many pods a Deployment wants.
func Replicas(ctx context.Context, namespace, name string) int32 {
	GinkgoHelper()
	var deployment appsv1.Deployment
	Expect(c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &deployment)).To(Succeed())
	return *deployment.Spec.Replicas
}

// SlowPod keeps a drain of the node going.
func SlowPod(ctx context.Context, node string) {
	GinkgoHelper()
	namespace := NewNamespace(ctx)
	app := cluster.Deployment(namespace, "slow", 1)
	app.Spec.Template.Annotations["nodegate.dev/drain"] = "wait-completed"
	app.Spec.Template.Spec.NodeName = node
	Expect(c.Create(ctx, app)).To(Succeed())
	Expect(c.AwaitReady(ctx, namespace, "slow", 1)).To(HaveLen(1))
}

// AsKubeadm gives the cluster the ConfigMap by which kubeadm is known.
func AsKubeadm(ctx context.Context) {
	GinkgoHelper()
	config := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kubeadm-config"},
		Data:       map[string]string{"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"},
	}
	Expect(c.Create(ctx, config)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return c.Client.Delete(ctx, config) })
}

// AddStaticPod adds the mirror of one of kubeadm's static pods.
func AddStaticPod(ctx context.Context, component, node, version string) {
	GinkgoHelper()
	Expect(c.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: component + "-" + node,
			Labels:      map[string]string{"tier": "control-plane", "component": component},
			Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "example.com:5000/" + component + ":" + version}}},
	})).To(Succeed())
}

// WithBackup creates a snapshot CronJob, and returns the spec of a run that uses it.
func WithBackup(ctx context.Context, namespace string) string {
	GinkgoHelper()
	backup := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "backup"},
		Spec: batchv1.CronJobSpec{
			Schedule: "@yearly", Suspend: new(true),
			JobTemplate: batchv1.JobTemplateSpec{Spec: cluster.Job(namespace, "backup").Spec},
		},
	}
	Expect(c.Create(ctx, backup)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return c.Client.Delete(ctx, backup) })
	return "version: " + NewVersion + "\nexecutor: {job: {template: " + Template + "}}\nsnapshot: {cronJob: {namespace: " + namespace + ", name: backup}}"
}
