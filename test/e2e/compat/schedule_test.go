package compat_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// The old release sees the first of these patches. The second shows that the new one has looked.
const (
	knownPatch = "v1.34.4"
	laterPatch = "v1.34.5"
)

const scheduleManifest = `
apiVersion: nodegate.dev/v1alpha1
kind: UpgradeSchedule
metadata: {name: %s}
spec:
  schedule: %q
  timeZone: Asia/Kolkata
  mode: Patches
  repository: %s/{minor}/
  minReleaseAge: 72h
  historyLimit: 5
  template:
    reboot: IfRequired
    drain: {timeout: 1h, onBlocked: [surge, delete]}
    executor: {ssh: {secretName: node-ssh, user: ubuntu}}
`

type storedSchedules struct {
	repository *repository
	before     map[string]v1alpha1.UpgradeSchedule
	// specs are JSON, since the checkout's types would hide a field that they have lost.
	specs map[string]string
}

// repository is an apt repository with patches of v1.34.
type repository struct {
	mu    sync.Mutex
	index string
}

func (r *repository) publish(version string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range []string{"kubeadm", "kubelet"} {
		r.index += fmt.Sprintf("Package: %s\nVersion: %s-1.1\nArchitecture: amd64\n\n", name, strings.TrimPrefix(version, "v"))
	}
}

func (r *repository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request.URL.Path != "/v1.34/Packages" {
		http.NotFound(w, request)
		return
	}
	fmt.Fprint(w, r.index)
}

func (s *scene) storeSchedules(ctx context.Context) {
	s.schedules = storedSchedules{repository: &repository{}, before: map[string]v1alpha1.UpgradeSchedule{}, specs: map[string]string{}}
	s.schedules.repository.publish(knownPatch)
	server := httptest.NewServer(s.schedules.repository)
	DeferCleanup(server.Close)

	// No tick falls in the test. That of an interval depends on when the schedule began.
	for name, ticks := range map[string]string{
		"weekly": fmt.Sprintf("30 3 * * %d", time.Now().AddDate(0, 0, 3).Weekday()), "interval": "@every 100h",
	} {
		succeed(s.Apply(ctx, fmt.Sprintf(scheduleManifest, name, ticks, server.URL)))
		s.schedules.before[name] = s.awaitRelease(ctx, name, knownPatch)
		s.schedules.specs[name] = s.scheduleSpec(ctx, name)
	}
}

func (s *scene) describeSchedules() {
	DescribeTable("keeps its settings, its next tick and the age of a release", func(ctx context.Context, name string) {
		before, after := s.schedules.before[name], s.awaitRelease(ctx, name, laterPatch)
		Expect(s.scheduleSpec(ctx, name)).To(MatchJSON(s.schedules.specs[name]))
		Expect(after.Status.NextScheduleTime).To(And(Not(BeNil()), Equal(before.Status.NextScheduleTime)))
		Expect(after.Status.Releases).To(ContainElements(before.Status.Releases))
		Expect(after.Status.LastRun).To(BeEmpty())
		Expect(succeed(s.Nodegate(ctx, "status"))).To(ContainSubstring(name))
	},
		Entry("with a weekday and a time zone", "weekly"),
		Entry("with an interval", "interval"),
	)
}

func (s *scene) scheduleSpec(ctx context.Context, name string) string {
	GinkgoHelper()
	return succeed(s.Kubectl(ctx, "get", "upgradeschedule", name, "-o=jsonpath={.spec}"))
}

func (s *scene) awaitRelease(ctx context.Context, name, version string) (schedule v1alpha1.UpgradeSchedule) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		g.Expect(s.Client.Get(ctx, client.ObjectKey{Name: name}, &schedule)).To(Succeed())
		g.Expect(schedule.Status.Releases).To(ContainElement(HaveField("Version", version)), "%+v", schedule.Status)
	}).Should(Succeed())
	return schedule
}
