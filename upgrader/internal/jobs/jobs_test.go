package jobs_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
)

func TestNamesAreValidAndDistinctWhereverTheyAreCut(t *testing.T) {
	g := NewWithT(t)
	seen := map[string]bool{}
	for length := 1; length <= 251; length++ {
		for _, end := range []string{".a", ".b", "-a"} {
			work := jobs.Work{Run: "v1.34.3-" + strings.Repeat("r", 11) + "-x", Step: jobs.Upgrade, Node: strings.Repeat("n", length) + end}
			name := work.Name()
			g.Expect(validation.IsDNS1123Label(name)).To(BeEmpty(), name)
			g.Expect(seen[name]).To(BeFalse(), name)
			seen[name] = true
		}
	}
}

func TestANameFollowsFromTheWorkAlone(t *testing.T) {
	g := NewWithT(t)
	work := jobs.Work{Run: "run", RunUID: "1", Step: jobs.Reboot, Node: "node", Attempt: 1}
	same, retried, reborn := work, work, work
	same.BootID, retried.Attempt, reborn.RunUID = "changed", 2, "2"
	g.Expect(same.Name()).To(SatisfyAll(HavePrefix("run-reboot-node-"), Equal(work.Name())))
	g.Expect([]string{retried.Name(), reborn.Name()}).NotTo(ContainElement(work.Name()))
}

func TestAUsersTemplateKeepsItsChoicesButNotItsExpiry(t *testing.T) {
	g := NewWithT(t)
	template, err := jobs.ParseTemplate(runtime.RawExtension{Raw: []byte(`{"spec": {"backoffLimit": 2, "ttlSecondsAfterFinished": 0,
		"template": {"spec": {"containers": [{"name": "a", "env": [{"name": "HOST", "value": "$(NODEGATE_NODE)"}]}]}}}}`)})
	g.Expect(err).NotTo(HaveOccurred())

	job := jobs.Build(template, "nodegate", jobs.Work{Run: "run", Node: "node", From: "v1$(SECRET)", Timeout: time.Minute})
	g.Expect(*job.Spec.BackoffLimit).To(BeEquivalentTo(2))
	g.Expect(*job.Spec.ActiveDeadlineSeconds).To(BeEquivalentTo(60))
	g.Expect(job.Spec.TTLSecondsAfterFinished).To(BeNil())
	env := job.Spec.Template.Spec.Containers[0].Env
	g.Expect(env).To(ContainElement(corev1.EnvVar{Name: "NODEGATE_FROM_VERSION", Value: "v1$$(SECRET)"}))
	g.Expect(env[len(env)-1].Name).To(Equal("HOST"))
	g.Expect(template.Spec.Template.Spec.Containers[0].Env).To(HaveLen(1))
}

func TestSSHGoesToTheAddressWithoutPrivileges(t *testing.T) {
	g := NewWithT(t)
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
		{Type: corev1.NodeHostName, Address: "node"}, {Type: corev1.NodeInternalIP, Address: "192.0.2.7"},
	}}}
	task := host.Task{ID: "a", Timeout: metav1.Duration{Duration: time.Minute}, Probe: &host.Probe{}}
	pod := jobs.BuiltIn(jobs.Image{}, task, node, &v1alpha1.SSHExecutor{SecretName: "ssh"}).Spec.Template.Spec

	g.Expect(host.ParseTask([]byte(pod.Containers[0].Env[0].Value))).To(HaveField("SSH.Address", "192.0.2.7"))
	g.Expect(*jobs.BuiltIn(jobs.Image{}, task, node, nil).Spec.ActiveDeadlineSeconds).To(BeNumerically(">", 5*60), "the unit must time out first")
	g.Expect(pod.HostPID).To(BeFalse())
	g.Expect(pod.Containers[0].SecurityContext.Privileged).To(BeNil())
}

func TestAPodPinnedToItsTargetIsRefused(t *testing.T) {
	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
	NewWithT(t).Expect(jobs.Steer(&corev1.PodSpec{NodeName: "a"}, "a", nil, nodes)).To(MatchError(drain.ErrPinned))
}

func TestObserve(t *testing.T) {
	ended := func(kind batchv1.JobConditionType, reason string) batchv1.JobStatus {
		return batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: "too slow"}}}
	}
	container := func(state corev1.ContainerState) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{State: state}}
	}
	exited := func(code int32) corev1.PodStatus {
		phase := map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[code == 0]
		return corev1.PodStatus{Phase: phase, ContainerStatuses: container(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: "words"}})}
	}
	for name, test := range map[string]struct {
		job  batchv1.JobStatus
		pod  corev1.PodStatus
		want jobs.Observation
	}{
		"success":                   {ended(batchv1.JobComplete, ""), exited(0), jobs.Observation{State: jobs.Succeeded, Message: "words"}},
		"success whose pod is gone": {ended(batchv1.JobComplete, ""), exited(1), jobs.Observation{State: jobs.Succeeded, MessageLost: true}},
		"failure":                   {ended(batchv1.JobFailed, ""), exited(3), jobs.Observation{State: jobs.Failed, Message: "words", ExitCode: 3, Detail: "exit code 3"}},
		"a deadline is the cause, not the kill": {
			ended(batchv1.JobFailed, batchv1.JobReasonDeadlineExceeded), exited(137), jobs.Observation{State: jobs.Failed, Message: "words", Detail: "too slow"},
		},
		"a missing image": {
			pod:  corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: container(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}})},
			want: jobs.Observation{State: jobs.Pending, Detail: "its container is waiting: ErrImagePull: not found"},
		},
		"an init container at work is not pending": {
			pod:  corev1.PodStatus{Phase: corev1.PodPending, InitContainerStatuses: container(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})},
			want: jobs.Observation{State: jobs.Running},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pods := []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "pod"}, Status: test.pod}}
			NewWithT(t).Expect(jobs.Observe(&batchv1.Job{Status: test.job}, pods)).To(Equal(test.want))
		})
	}
}
