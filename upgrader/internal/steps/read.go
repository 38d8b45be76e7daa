package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// readLiveNode returns nil if there is no Node of that name.
func readLiveNode(ctx context.Context, s *scope, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := s.env.Client.Get(ctx, client.ObjectKey{Name: name}, node); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading node %s: %w", name, err)
	}
	return node, nil
}

func eachLiveNode(ctx context.Context, s *scope, visit func(*corev1.Node)) error {
	var page corev1.NodeList
	for {
		if err := s.env.Client.List(ctx, &page, client.Limit(200), client.Continue(page.Continue)); err != nil {
			return fmt.Errorf("listing nodes: %w", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if page.Continue == "" {
			return nil
		}
		page = corev1.NodeList{ListMeta: page.ListMeta}
	}
}

func podsOn(ctx context.Context, s *scope, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := s.env.Client.List(ctx, &list, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", node, err)
	}
	return kube.PointersTo(list.Items), nil
}

func readNodes(ctx context.Context, s *scope) (_ machine.Outcome, err error) {
	s.report.Live = map[string]*corev1.Node{}
	for _, name := range s.action.Names {
		if s.report.Live[name], err = readLiveNode(ctx, s, name); err != nil {
			return machine.Outcome{}, err
		}
	}
	return machine.Done, nil
}

// readEverything reads the Nodes past the cache, for the sake of a claim of success.
func readEverything(ctx context.Context, s *scope) (machine.Outcome, error) {
	nodes := []*corev1.Node{}
	err := eachLiveNode(ctx, s, func(node *corev1.Node) {
		// Only what postflight reads is kept, since 5,000 whole Nodes would not fit.
		kept := &corev1.Node{ObjectMeta: node.ObjectMeta, Spec: node.Spec, Status: corev1.NodeStatus{
			Conditions: node.Status.Conditions, NodeInfo: node.Status.NodeInfo, Addresses: node.Status.Addresses,
		}}
		kept.Annotations, kept.ManagedFields = nil, nil
		nodes = append(nodes, kept)
	})
	if err != nil {
		return machine.Outcome{}, err
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	objects := s.view.Objects
	objects.Nodes, objects.Components = nodes, nil
	s.view, s.report.Nodes = cluster.NewView(s.view.Run, objects), nodes
	return firstObjection(ctx, s, readControlPlane, noneLost)
}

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
