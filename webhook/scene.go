package webhook

import (
	"context"
	"errors"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
)

// Scene stands in for the cluster, so that the handlers can answer with none.
type Scene struct {
	Decide func(gates.Request) gates.Verdict
	Slots  map[string]gates.Slot
	Nodes  []*corev1.Node
	Pods   []*corev1.Pod
	Jobs   []*batchv1.Job
	// Plans are those of system-upgrade-controller. Nil says that they are not known.
	Plans []*unstructured.Unstructured
	// RefusedCordons tells when the request's user was refused each node.
	RefusedCordons map[string]time.Time
}

// Answer is that of the handler at a path of [Routes] that can refuse maintenance, to a dry run.
func (s *Scene) Answer(ctx context.Context, path string, call admission.Request) admission.Response {
	stage := sceneCluster{scene: s}
	h := handlers{Options: Options{Admitter: stage, Nodes: stage}, cluster: stage, preview: s.Decide, slots: func() map[string]gates.Slot { return s.Slots }}
	call.DryRun = new(true)
	return h.judges()[path](ctx, call)
}

// sceneCluster leaves out what an Admitter needs to store, since a dry run stores nothing.
type sceneCluster struct {
	Admitter
	scene *Scene
}

func (sceneCluster) Refresh(context.Context) error { return nil }

func (c sceneCluster) RefusedCordons(string) map[string]time.Time { return c.scene.RefusedCordons }

func (sceneCluster) HasBegunDrain(_, _ string) bool { return false }

func (c sceneCluster) Nodes() []*corev1.Node { return c.scene.Nodes }

func (c sceneCluster) Node(name string) (*gates.Node, bool) {
	i := slices.IndexFunc(c.scene.Nodes, func(node *corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return nil, false
	}
	return gates.NodeOf(c.scene.Nodes[i]), true
}

func (c sceneCluster) pod(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	i := slices.IndexFunc(c.scene.Pods, func(pod *corev1.Pod) bool { return pod.Namespace == namespace && pod.Name == name })
	if i < 0 {
		return nil, errors.New("there is no such pod")
	}
	return c.scene.Pods[i], nil
}

// mayChangeNodes takes every user for one who can drain.
func (sceneCluster) mayChangeNodes(context.Context, authenticationv1.UserInfo, string) (bool, error) {
	return true, nil
}

func (c sceneCluster) plan(_ context.Context, namespace, name string) (found *plan, err error) {
	if c.scene.Plans == nil {
		return nil, errors.New("no plans.upgrade.cattle.io are given")
	}
	for _, given := range c.scene.Plans {
		if given.GetNamespace() == namespace && given.GetName() == name {
			found = &plan{}
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(given.Object, found)
		}
	}
	return found, err
}

func (c sceneCluster) jobsOfPlan(_ context.Context, namespace, name string) (jobs []batchv1.Job, _ error) {
	for _, job := range c.scene.Jobs {
		if job.Namespace == namespace && job.Labels[sucPlanLabel] == name {
			jobs = append(jobs, *job)
		}
	}
	return jobs, nil
}
