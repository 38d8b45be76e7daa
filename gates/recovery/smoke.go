package recovery

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
	"github.com/nodegate/nodegate/internal/words"
)

const (
	// retryPause is how long a node that has failed rests between two tests.
	retryPause = 10 * time.Second
	// maxTests bounds the pods after a whole cluster has restarted.
	maxTests = 16
)

// followSmokeTests takes each test that is due one step further.
func (t *Tracker) followSmokeTests(ctx context.Context, s *scene, old, next *noderecord.Record) {
	next.Smoke = map[string]noderecord.Smoke{}
	reports, room := map[string]noderecord.Smoke{}, maxTests
	for _, node := range s.nodes {
		request := s.requests[node.Name]
		// A run says when its work on the node is over.
		isDue := request.SmokeTest && request.boot == noderecord.BootOf(node) || s.owesSmokeTest(old, node) && !s.claimedByRun(node.Name)
		if _, hasTest := old.Smoke[node.Name]; !hasTest && !isDue {
			continue
		}
		switch test := smokeSince(old, node, request.WorkEnded); {
		case isDue && test.State != noderecord.SmokeDone:
			next.Smoke[node.Name] = t.step(ctx, s, old, node, test, &room)
		case test.Since.IsZero():
		case isDue || s.claimed(node.Name):
			next.Smoke[node.Name] = test
		case test.State == noderecord.SmokeDone && len(test.LeftOut) > 0:
			reports[node.Name] = test
		}
	}
	keepRecent(reports, mostReports, s.now, func(test noderecord.Smoke) time.Time { return test.Since })
	maps.Copy(next.Smoke, reports)
	if s.smoke != nil {
		next.Boots = provenBoots(s, old, next)
	}
}

// smokeSince is the test of the node's present boot. One that began too early is begun again, unless it is failing.
func smokeSince(record *noderecord.Record, node *corev1.Node, since time.Time) noderecord.Smoke {
	if test := record.SmokeOf(node); test.State == noderecord.SmokeFailed || !test.Since.Before(since) {
		return test
	}
	return (&noderecord.Record{}).SmokeOf(node)
}

func (s *scene) owesSmokeTest(record *noderecord.Record, node *corev1.Node) bool {
	// A replacement stands for the machine that it replaces, and so has not merely joined.
	_, known := record.Boots[node.Name]
	replaces := record.Boots != nil && !known && node.Annotations[gates.ReplacesAnnotation] != ""
	return s.smoke != nil && (record.NeedsSmokeTest(node) || replaces) && node.Labels[gates.IgnoreLabel] != "true"
}

// provenBoots has the last boot of each node that passed, or that needed no test.
func provenBoots(s *scene, old, next *noderecord.Record) map[string]string {
	changed := map[string]string{}
	for _, node := range s.nodes {
		switch proven, known := old.Boots[node.Name]; {
		case s.owesSmokeTest(old, node) && next.Smoke[node.Name].State != noderecord.SmokeDone:
			if !known {
				changed[node.Name] = ""
			}
		case !known && node.Status.NodeInfo.BootID == "":
			// A node that has yet to report has no first boot to remember.
		case proven != noderecord.BootOf(node):
			changed[node.Name] = noderecord.BootOf(node)
		}
	}
	forgotten := slices.DeleteFunc(slices.Clone(s.absent), func(name string) bool { return !next.Gone[name].IsZero() })
	if old.Boots != nil && len(changed)+len(forgotten) == 0 {
		// The same map is quick to compare.
		return old.Boots
	}
	boots := labels.Merge(old.Boots, changed)
	for _, name := range forgotten {
		delete(boots, name)
	}
	return boots
}

// step advances a test if it can go on now, and there is room for its pods.
func (t *Tracker) step(ctx context.Context, s *scene, record *noderecord.Record, node *corev1.Node, test noderecord.Smoke, room *int) noderecord.Smoke {
	switch rest := test.NotBefore.Sub(s.now); {
	case test.Since.IsZero():
		// The name of its pod follows from what is stored, so that comes first.
		test.Since = s.now
		t.changed.Send()
		return test
	case !kube.NodeReady(node):
		return waiting(test, "it must be Ready for its smoke test")
	case cannotRunImage(node) != "":
		return notTested(test, cannotRunImage(node), s.now)
	case 0 < rest && rest <= retryPause, *room == 0:
		return test
	}
	*room--
	// Most tests are over in moments. One that is not will keep.
	t.lookWithin(s.now.Sub(test.Since) / 10)
	if t.opts.ImagePullPolicy == corev1.PullNever && !test.NoPull {
		test.NoPull, test.LeftOut = true, []string{"pull is left out, as the image's pull policy is Never"}
	}
	test, err := t.runPods(ctx, s, shouldPass(s, record, node), node.Name, test)
	if err != nil {
		return waiting(test, "its smoke test cannot go on: "+err.Error())
	}
	return test
}

// runPods runs the test's pod on the node. If a check fails, it runs the same on one of the others, to tell whose fault that is.
func (t *Tracker) runPods(ctx context.Context, s *scene, isOther func(*corev1.Node) bool, node string, test noderecord.Smoke) (noderecord.Smoke, error) {
	pod, err := t.ensurePod(ctx, podName(node, &test), func() (*corev1.Pod, error) {
		peers, err := t.findPeers(ctx, func(node string) bool { return isOther(kube.NodeNamed(s.cluster, node)) })
		return t.newPod(node, peers, test.NoPull), err
	})
	if isRefusal(err) {
		return notTested(test, "its pod was refused: "+err.Error(), s.now), nil
	} else if err != nil {
		return test, err
	}
	why := t.whyUnready(ctx, s, pod)
	own := resultsOf(pod, why, s.smokeTimeout(node), s.now)
	switch {
	case own == nil:
		return waiting(test, "its smoke test's pod has not ended: "+why), nil
	case saysNothing(pod, own, test.NoPull) != "":
		return notTested(test, saysNothing(pod, own, test.NoPull), s.now), nil
	}
	var others []*corev1.Node
	if len(failedChecks(own)) > 0 {
		others = slices.DeleteFunc(slices.Clone(s.cluster), func(node *corev1.Node) bool { return !isOther(node) })
	}
	if len(others) == 0 {
		return conclude(test, own, comparison{alone: true}, s.now), nil
	}
	control, err := t.ensurePod(ctx, pod.Name+controlSuffix, func() (*corev1.Pod, error) {
		// Each attempt asks another node, in case the last could not say.
		return t.newPod(others[test.Attempt%len(others)].Name, peersOf(pod), test.NoPull), nil
	})
	if isRefusal(err) {
		return conclude(test, own, comparison{}, s.now), nil
	} else if err != nil {
		return test, err
	}
	switch theirs := resultsOf(control, statedReason(control), s.smokeTimeout(node), s.now); {
	case theirs == nil:
		return waiting(test, describeFailures(own, failedChecks(own))+"; trying the same on "+control.Spec.NodeName), nil
	case saysNothing(control, theirs, test.NoPull) != "":
		return conclude(test, own, comparison{}, s.now), nil
	default:
		return conclude(test, own, comparison{node: control.Spec.NodeName, results: theirs}, s.now), nil
	}
}

func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// shouldPass tells the other nodes on which the test should pass. After a whole cluster has restarted, any that has not failed must do.
func shouldPass(s *scene, record *noderecord.Record, tested *corev1.Node) func(*corev1.Node) bool {
	mayPass := func(node *corev1.Node) bool {
		return node != nil && node.Name != tested.Name && kube.NodeReady(node) && cannotRunImage(node) == "" && record.Smoke[node.Name].State != noderecord.SmokeFailed
	}
	isUntouched := func(node *corev1.Node) bool {
		return mayPass(node) && !s.isCordoned(node) && !s.claimed(node.Name) && !record.NeedsSmokeTest(node)
	}
	if slices.ContainsFunc(s.cluster, isUntouched) {
		return isUntouched
	}
	return mayPass
}

func cannotRunImage(node *corev1.Node) string {
	if info := node.Status.NodeInfo; info.OperatingSystem != "linux" || info.Architecture != "amd64" && info.Architecture != "arm64" {
		return words.Line("nodegate's image does not run on "+info.OperatingSystem+"/"+info.Architecture, maxFault)
	}
	return ""
}
