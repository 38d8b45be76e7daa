package steps

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// readControlPlane adds the components to the view. It lists kube-system, so it does that once in a pass.
func readControlPlane(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.view.Components != nil {
		return machine.Done, nil
	}
	return machine.Done, rereadControlPlane(ctx, s)
}

func rereadControlPlane(ctx context.Context, s *scope) error {
	var pods corev1.PodList
	if err := s.env.Client.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem), client.MatchingLabels(cluster.ControlPlanePods)); err != nil {
		return fmt.Errorf("listing the control plane's pods: %w", err)
	}
	// The pods of a deleted Node linger for a minute.
	present := slices.DeleteFunc(kube.PointersTo(pods.Items), func(pod *corev1.Pod) bool { return s.view.NodeNamed(pod.Spec.NodeName) == nil })
	objects := s.view.Objects
	objects.Components = cluster.ComponentsOf(present, nil)
	s.view, s.report.Components = cluster.NewView(s.view.Run, objects), objects.Components
	return nil
}

// readAPIServer is readControlPlane, and asks one that runs on no node for its version.
func readAPIServer(ctx context.Context, s *scope) (_ machine.Outcome, err error) {
	if s.view.Target() != "" && !slices.ContainsFunc(s.view.Nodes, gates.IsControlPlane) {
		if s.report.APIServer, err = apiServerVersion(s); err != nil {
			return machine.Outcome{}, err
		}
	}
	return readControlPlane(ctx, s)
}

func apiServerVersion(s *scope) (string, error) {
	server, err := s.env.Clientset.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("reading the API server's version: %w", err)
	}
	return server.GitVersion, nil
}

// controlPlaneCanSpare looks at the rest of the control plane again just before this node
// goes down. Its drain, or the wait for a retry, may have taken hours.
func controlPlaneCanSpare(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.record.Role == v1alpha1.RoleWorker {
		return machine.Done, nil
	}
	if err := rereadControlPlane(ctx, s); err != nil {
		return machine.Outcome{}, err
	}
	unwell := s.view.Unwell(s.node.Name)
	if len(unwell) == 0 {
		return machine.Done, nil
	}
	// The wait must not use up the step's deadline.
	s.report.RestartDeadline = s.left(time.Minute) <= 0
	return machine.AwaitControlPlane(unwell), nil
}
