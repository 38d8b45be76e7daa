package faults_test

import (
	"context"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/faults/observer"
)

func handsOff(node string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "hands-off", Labels: map[string]string{observer.HandsOff: ""}},
		Data:       map[string]string{"node": node},
	}
}

func theFreeze() *v1alpha1.GateOverride {
	return &v1alpha1.GateOverride{
		ObjectMeta: metav1.ObjectMeta{Name: "freeze"},
		Spec:       v1alpha1.GateOverrideSpec{State: v1alpha1.OverrideClosed, Until: metav1.NewTime(time.Now().Add(time.Hour)), Reason: "an incident"},
	}
}

// freeze tells the observer once the leader has published that it knows.
func (t *trial) freeze(ctx context.Context) (string, bool) {
	Expect(t.Create(ctx, theFreeze())).To(Succeed())
	Eventually(t.publishedState).WithContext(ctx).Should(HaveKey("gate.freeze"))
	Expect(t.Create(ctx, handsOff(""))).To(Succeed())
	return "", true
}

func (t *trial) publishedState(ctx context.Context) (map[string]string, error) {
	state, err := t.Clientset.CoreV1().ConfigMaps("nodegate").Get(ctx, "nodegate-state", metav1.GetOptions{})
	return state.Data, err
}

func thaw(ctx context.Context, t *trial) {
	t.awaitWaiting()
	Expect(t.Client.Delete(ctx, handsOff(""))).To(Succeed())
	Expect(t.Client.Delete(ctx, theFreeze())).To(Succeed())
	Eventually(t.publishedState).WithContext(ctx).ShouldNot(HaveKey("gate.freeze"))
}

// awaitWaiting returns once the run has no node left under way, and can begin no other. A frozen replacement waits where it is.
func (t *trial) awaitWaiting() {
	t.await(func(status v1alpha1.ClusterUpgradeStatus) bool {
		isUnderWay := slices.ContainsFunc(status.Active, func(node v1alpha1.ActiveNode) bool { return !strings.Contains(node.Message, "frozen") })
		// The stranger may hold the one node on which a hook could run.
		return status.Phase == v1alpha1.PhaseWaiting && !isUnderWay || strings.Contains(status.Message, "its pod cannot be scheduled")
	})
}

// claimAsAStranger cordons the first worker that the webhook gives to somebody who is not the run's author.
func (t *trial) claimAsAStranger(ctx context.Context) (string, bool) {
	stranger, err := t.As("stranger", "system:masters")
	Expect(err).NotTo(HaveOccurred())
	for _, node := range slices.Backward(t.nodes(ctx)) {
		cordon := merge(`{"metadata":{"resourceVersion":%q},"spec":{"unschedulable":true}}`, node.ResourceVersion)
		if isWorker(node) && !node.Spec.Unschedulable && !t.machines.isDown(node.Name) && node.Annotations["nodegate.dev/replaces"] == "" &&
			stranger.Client.Patch(ctx, &node, cordon) == nil {
			Expect(t.Create(ctx, handsOff(node.Name))).To(Succeed())
			return node.Name, true
		}
	}
	return "", false
}

func giveUpTheClaim(ctx context.Context, t *trial) {
	t.awaitWaiting()
	hold := handsOff("")
	Expect(t.Client.Get(ctx, client.ObjectKeyFromObject(hold), hold)).To(Succeed())
	Expect(t.Client.Delete(ctx, hold)).To(Succeed())
	Expect(t.liftCordon(ctx, hold.Data["node"])).To(Succeed())
}
