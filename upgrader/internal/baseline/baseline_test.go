package baseline_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/upgrader/internal/baseline"
)

func TestAnUnreadyDaemonIsExpectedBackOnlyIfItsNodeWasDead(t *testing.T) {
	pods := []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{
		Namespace: "storage", OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "csi", Controller: new(true)}},
	}}}
	expected := func(ready corev1.ConditionStatus) []string {
		return baseline.Of(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}, pods).DaemonSets
	}
	g := NewWithT(t)
	g.Expect(expected(corev1.ConditionTrue)).To(BeEmpty())
	g.Expect(expected(corev1.ConditionUnknown)).To(ConsistOf("storage/csi"))
}
