package lifecycle

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates"
)

func TestALaterHolderOfOneCordonIsNotCreditedWithWhatMovedBefore(t *testing.T) {
	g, s, now := NewWithT(t), &stay{cordoned: true}, time.Now()
	s.update("a", []gates.Claim{{Actor: gates.Actor{User: "alice"}}}, now)
	s.see([]*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}}, now)
	g.Expect(s.see(nil, now)).To(ConsistOf(HaveField("Moved", ConsistOf("Pod default/db"))))
	s.update("a", []gates.Claim{{Actor: gates.Actor{User: "bob"}}}, now)
	g.Expect(s.see(nil, now)).To(BeEmpty())
}
