package faults_test

import (
	"context"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/faults/observer"
)

// kill leaves the restart to the next fault, which can then catch the very first write.
func (t *trial) kill(context.Context) (string, bool) {
	t.leader.Kill()
	t.killed = true
	return "", true
}

func (t *trial) startStandby(ctx context.Context) (string, bool) {
	Expect(t.standby.Start(ctx)).To(Succeed())
	t.leader, t.standby = t.standby, t.leader
	return "", true
}

func handOver(_ context.Context, t *trial) { t.standby.Stop() }

// loseLeader makes the successor wait for the lease to run out.
func (t *trial) loseLeader(ctx context.Context) (string, bool) {
	t.startStandby(ctx)
	t.standby.Kill()
	return "", true
}

func (t *trial) cutOff(context.Context) (string, bool) {
	t.api.sever()
	return "", true
}

func reconnect(_ context.Context, t *trial) {
	t.api.awaitRequests(int64(10 + t.dice.IntN(20)))
	t.api.restore()
}

func (t *trial) killAPIServer(context.Context) (string, bool) {
	t.StopAPIServer()
	t.api.sever()
	return "", true
}

// startAPIServer lets the observer back in first, so that it misses nothing that nodegate does.
func startAPIServer(ctx context.Context, t *trial) {
	Expect(t.StartAPIServer(ctx)).To(Succeed())
	Eventually(t.recorder.Watching).Should(BeTrue())
	t.api.restore()
}

func (t *trial) fireAlert(ctx context.Context) (string, bool) {
	Expect(t.Prometheus.Fire(ctx, "DiskFull", nil)).To(Succeed())
	t.declareClosed(ctx)
	return "", true
}

func resolveAlert(ctx context.Context, t *trial) {
	t.holdClosed(ctx)
	Expect(t.Prometheus.Resolve(ctx, "DiskFull")).To(Succeed())
}

func (t *trial) stopPrometheus(ctx context.Context) (string, bool) {
	t.Prometheus.Stop()
	t.declareClosed(ctx)
	return "", true
}

func startPrometheus(ctx context.Context, t *trial) {
	t.holdClosed(ctx)
	Expect(t.Prometheus.Start(ctx)).To(Succeed())
}

func closedGate() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: metav1.NamespaceDefault, Name: "alerts", Labels: map[string]string{observer.ClosedGate: ""},
	}}
}

// declareClosed needs no clock: a gate that asks a second time has had the first answer.
func (t *trial) declareClosed(ctx context.Context) {
	t.alerts.awaitRequests(2)
	Expect(t.Create(ctx, closedGate())).To(Succeed())
}

// holdClosed waits until the run has come up against the gate, and names it.
func (t *trial) holdClosed(ctx context.Context) {
	t.await(func(status v1alpha1.ClusterUpgradeStatus) bool {
		return status.Phase == v1alpha1.PhaseWaiting && strings.Contains(status.Message, "alerts")
	})
	Expect(t.Client.Delete(ctx, closedGate())).To(Succeed())
}
