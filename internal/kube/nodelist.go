package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// NodeNamed searches nodes that are in order of name. It is nil if there is none.
func NodeNamed(sorted []*corev1.Node, name string) *corev1.Node {
	i, found := slices.BinarySearchFunc(sorted, name, func(node *corev1.Node, name string) int { return strings.Compare(node.Name, name) })
	if !found {
		return nil
	}
	return sorted[i]
}

// NodesNamed returns those that exist, in order of name and each once.
func NodesNamed(sorted []*corev1.Node, names []string) (nodes []*corev1.Node) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if node := NodeNamed(sorted, name); node != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Memo holds a value for each node of a cache's list. A cache replaces a Node that changes, so the
// others need not be read again. The zero value is ready for use, by one goroutine.
type Memo[T any] struct {
	nodes  []*corev1.Node
	values []T
}

// Of returns the value of each node, which is good until the next call. ValueOf must depend on the node alone.
func (m *Memo[T]) Of(nodes []*corev1.Node, valueOf func(*corev1.Node) T) []T {
	if len(nodes) != len(m.nodes) {
		m.nodes, m.values = make([]*corev1.Node, len(nodes)), make([]T, len(nodes))
	}
	for i, node := range nodes {
		if m.nodes[i] != node {
			m.nodes[i], m.values[i] = node, valueOf(node)
		}
	}
	return m.values
}
