package observer

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func podOf(app, node string, ready corev1.ConditionStatus, surging bool) change {
	c := replica(app+"-on-"+node, ready)
	pod, _ := c.object.(*corev1.Pod)
	pod.Labels["app"], pod.Spec.NodeName = app, node
	if surging {
		pod.Labels["nodegate.dev/surging"] = "true"
	}
	return c
}

func TestASurgedWorkloadAlwaysHasAReadyPod(t *testing.T) {
	const ready, unready = corev1.ConditionTrue, corev1.ConditionFalse
	web := change{object: &appsv1.Deployment{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
	}}}
	old, plain := podOf("web", "a", ready, true), podOf("web", "a", ready, false)
	fresh, starting, unseen := podOf("web", "b", ready, false), podOf("web", "b", unready, false), unseenOn("b")
	beside := podOf("web", "a", ready, false)
	beside.object.SetUID("beside")
	cases{
		"a Ready replacement":            {[]change{web, old, fresh, gone(old)}, ""},
		"no replacement":                 {[]change{web, old, gone(old)}, Surge},
		"a replacement that is starting": {[]change{web, old, starting, gone(old)}, Surge},
		"a replacement that was Ready":   {[]change{web, old, fresh, starting, gone(old)}, Surge},
		"a replacement on the same node": {[]change{web, old, beside, gone(old)}, Surge},
		"another workload's pod":         {[]change{web, old, podOf("api", "b", ready, false), gone(old)}, Surge},
		"no surge":                       {[]change{web, plain, gone(plain)}, ""},
		"a surge that was given up":      {[]change{web, old, plain, gone(plain)}, ""},
		"lost with its node":             {[]change{web, old, gone(node("a")), gone(old)}, ""},
		"unready in the held write":      {[]change{web, old, fresh, unseen, starting, gone(old), gone(unseen)}, ""},
		"unready in the write before":    {[]change{web, old, fresh, unseen, starting, gone(unseen), gone(old)}, Surge},
		"unready before the held write":  {[]change{web, old, starting, unseen, gone(old), gone(unseen)}, Surge},
	}.judge(t)
}
