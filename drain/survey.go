package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/nodegate/nodegate/drain/internal/placement"
)

// survey reads what the scheduler goes by. It holds a page of objects at a time, so that any cluster fits in memory.
type survey struct {
	client  kubernetes.Interface
	cluster *placement.Cluster
	cancel  context.CancelFunc
	done    chan error
	// err is what kept the nodes or the pods from being listed.
	err error
}

// startSurvey reads the nodes, and the pods of all but those that are to be drained.
func startSurvey(ctx context.Context, client kubernetes.Interface, drained []string) *survey {
	ctx, cancel := context.WithCancel(ctx)
	s := &survey{client: client, cluster: placement.NewCluster(), cancel: cancel, done: make(chan error, 1)}
	// Each list may wait 100 ms for the API server's cache, so the two begin together.
	readNodes := sync.OnceValue(func() error { return each(ctx, "nodes", client.CoreV1().Nodes().List, s.cluster.AddNode) })
	go readNodes() //nolint:errcheck // The other goroutine has the same error.
	go func() {
		err := each(ctx, "pods", client.CoreV1().Pods("").List, func(pod *corev1.Pod) {
			if readNodes() == nil && !slices.Contains(drained, pod.Spec.NodeName) {
				s.addPod(pod)
			}
		})
		s.done <- cmp.Or(readNodes(), err)
	}()
	return s
}

// stop may be called on nil.
func (s *survey) stop() {
	if s != nil {
		s.cancel()
	}
}

func (s *survey) addPod(pod *corev1.Pod) {
	pending := pod.Spec.NodeName == ""
	gated := pending && len(pod.Spec.SchedulingGates) > 0
	staysOnNode := !pending && (!s.cluster.IsClosed(pod.Spec.NodeName) || staysInAnyDrain(pod))
	switch {
	case isReplacedLater(pod):
		s.cluster.AddSettled(pod, workloadKey(pod))
		pod.Spec.NodeName = ""
		s.cluster.AddMovable(placement.NewPod(pod, workloadKey(pod)))
	case !isActive(pod), gated, staysOnNode:
		s.cluster.AddSettled(pod, workloadKey(pod))
	default:
		movable := placement.NewPod(pod, workloadKey(pod))
		movable.Ends = !pending && ownerOf(pod) == nil
		s.cluster.AddMovable(movable)
	}
}

func staysInAnyDrain(pod *corev1.Pod) bool {
	reason, _ := whyItStays(pod, Options{}, false)
	return reason != ""
}

// complete waits for the lists, and adds the pods of the nodes that are to be drained. After an error the cluster is empty.
func (s *survey) complete(ctx context.Context, drained []*nodeForecast) (*placement.Cluster, error) {
	if s.err = <-s.done; s.err != nil {
		return placement.NewCluster(), s.err
	}
	for _, node := range drained {
		s.cluster.AwaitTurn(node.Node)
		for _, pod := range node.staying {
			s.cluster.AddSettled(pod, workloadKey(pod))
		}
		for _, pod := range node.leaving {
			s.cluster.AddMovable(pod)
		}
	}
	if !s.cluster.NeedsNamespaces() {
		return s.cluster, nil
	}
	return s.cluster, each(ctx, "namespaces", s.client.CoreV1().Namespaces().List, s.cluster.AddNamespace)
}

func (s *survey) readVolumes(ctx context.Context) error {
	return errors.Join(
		each(ctx, "persistentvolumes", s.client.CoreV1().PersistentVolumes().List, s.cluster.AddVolume),
		each(ctx, "csinodes", s.client.StorageV1().CSINodes().List, s.cluster.AddCSINode))
}

// each visits every object of a kind.
func each[T, List runtime.Object](ctx context.Context, resource string, list func(context.Context, metav1.ListOptions) (List, error), visit func(T)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := forRead(ctx)
		defer cancel()
		return list(ctx, options)
	})
	pages.PageBufferSize = 0
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if item, ok := object.(T); ok {
			visit(item)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", resource, err)
	}
	return nil
}
