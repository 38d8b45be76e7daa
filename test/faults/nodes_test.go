package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/faults/observer"
)

// victims says which nodes a fault may strike.
type victims func(node corev1.Node, active bool) bool

func anyNode(corev1.Node, bool) bool                 { return true }
func activeNode(_ corev1.Node, active bool) bool     { return active }
func idleNode(_ corev1.Node, active bool) bool       { return !active }
func idleWorker(node corev1.Node, active bool) bool  { return !active && isWorker(node) }
func controlPlaneNode(node corev1.Node, _ bool) bool { return !isWorker(node) }

// candidates counts a replacement as active with the node that it replaces.
func (t *trial) candidates(ctx context.Context, among victims) []corev1.Node {
	active := t.stored(ctx).Status.Active
	return slices.DeleteFunc(t.nodes(ctx), func(node corev1.Node) bool {
		return !among(node, slices.ContainsFunc(active, func(a v1alpha1.ActiveNode) bool { return a.Name == node.Name || a.Replacement == node.Name }))
	})
}

// expendable leaves a control-plane node and two workers.
func (t *trial) expendable(ctx context.Context, among victims) []corev1.Node {
	nodes := t.nodes(ctx)
	workers := len(slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool { return !isWorker(node) }))
	return slices.DeleteFunc(t.candidates(ctx, among), func(node corev1.Node) bool {
		return (isWorker(node) && workers <= 2) || (!isWorker(node) && len(nodes)-workers <= 1)
	})
}

// declareUnseen tells the observer that nodegate cannot know of what is about to
// befall the node until the held write is over.
func (t *trial) declareUnseen(ctx context.Context, node string) {
	mark := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "unseen-", Labels: map[string]string{observer.Unseen: ""}},
		Data:       map[string]string{"node": node},
	}
	Expect(t.Create(ctx, mark)).To(Succeed())
	t.held.sequel = func() {
		// This outlasts a stopped API server, and fails only when the spec is over.
		_ = cluster.Poll(ctx, "the mark's deletion", func(ctx context.Context) error { return client.IgnoreNotFound(t.Client.Delete(ctx, mark)) })
	}
}

func (t *trial) addWorker(ctx context.Context) (string, bool) {
	name := fmt.Sprint("worker-new-", t.faults)
	t.declareUnseen(ctx, name)
	Expect(t.AddNodes(ctx, cluster.Node{Name: name, Version: t.scenario.from})).To(Succeed())
	return name, true
}

// breakdown is a node that is NotReady.
type breakdown struct {
	// due says that it is to be repaired now.
	due atomic.Bool
}

// How long a breakdown lasts at most, unless the person on call ends it sooner.
const (
	briefly    = 2 * time.Second
	untilNamed = 0
)

func breakDown(among victims, longest time.Duration) harm {
	return func(t *trial, ctx context.Context) (string, bool) {
		nodes := slices.DeleteFunc(t.candidates(ctx, among), func(node corev1.Node) bool { return t.machines.isDown(node.Name) })
		if len(nodes) == 0 {
			return "", false
		}
		name, b := pick(t, nodes).Name, &breakdown{}
		t.declareUnseen(ctx, name)
		Eventually(func(g Gomega) {
			g.Expect(t.SetReady(ctx, name, false)).To(Succeed())
			var pods corev1.PodList
			g.Expect(t.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name})).To(Succeed())
			g.Expect(slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return cluster.IsReady(&pod) })).To(BeFalse())
		}).Should(Succeed())
		t.machines.down.Store(name, b)
		if longest != untilNamed {
			time.AfterFunc(time.Duration(t.dice.Int64N(int64(longest))), func() { b.due.Store(true) })
		}
		return name, true
	}
}

// repair works beside the person on call, since a node takes seconds to lose its taints.
func (t *trial) repair(ctx context.Context) {
	for ctx.Err() == nil && !t.isOver() {
		time.Sleep(glance)
		for name, b := range t.machines.breakdowns() {
			if b.due.Load() && t.makeReady(ctx, name) == nil && t.machines.down.CompareAndDelete(name, b) {
				t.log("  %s is Ready again", name)
			}
		}
	}
}

// makeReady gives up soon, because a Node that is deleted meanwhile never loses its taints.
func (t *trial) makeReady(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return client.IgnoreNotFound(t.SetReady(ctx, name, true))
}

// absence is a machine whose Node has been deleted, and that will register again.
type absence struct {
	node cluster.Node
	// hasty makes the person on call retry once before the node is back.
	hasty atomic.Bool
}

// unregister deletes a Node. One time in three it is back before nodegate can look.
func unregister(among victims) harm {
	return func(t *trial, ctx context.Context) (string, bool) {
		nodes := t.expendable(ctx, among)
		if len(nodes) == 0 {
			return "", false
		}
		node := t.deleteNode(ctx, pick(t, nodes))
		a := &absence{node: cluster.Node{Name: node.Name, ControlPlane: !isWorker(node), Version: node.Status.NodeInfo.KubeletVersion, Age: time.Second}}
		if t.dice.IntN(3) == 0 {
			Expect(t.AddNodes(ctx, a.node)).To(Succeed())
			return node.Name + ", which is back at once,", true
		}
		a.hasty.Store(t.dice.IntN(3) == 0)
		t.machines.away.Store(node.Name, a)
		return node.Name, true
	}
}

// registerLater brings back a worker whose absence need not stop the run.
func registerLater(ctx context.Context, t *trial) {
	atAnyWrite(func(t *trial, ctx context.Context) (string, bool) {
		for name, a := range t.machines.absences() {
			t.declareUnseen(ctx, name)
			Expect(t.registerAgain(ctx, a)).To(Succeed())
			break
		}
		return "", true
	})(ctx, t, t.dice.IntN(8))
}

func (t *trial) registerAll(ctx context.Context) (err error) {
	for _, a := range t.machines.absences() {
		err = errors.Join(err, t.registerAgain(ctx, a))
	}
	return err
}

func (t *trial) registerAgain(ctx context.Context, a *absence) error {
	if err := t.machines.register(ctx, a.node); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if t.machines.away.CompareAndDelete(a.node.Name, a) {
		t.log("  %s has registered again", a.node.Name)
	}
	return nil
}

// removeWorker deletes one for good, and prefers one that is cordoned.
func (t *trial) removeWorker(ctx context.Context) (string, bool) {
	workers := t.expendable(ctx, func(node corev1.Node, _ bool) bool { return isWorker(node) })
	if out := cordoned(workers); len(out) > 0 {
		workers = out
	}
	if len(workers) == 0 {
		return "", false
	}
	node := pick(t, workers)
	t.removed.Store(node.Name, true)
	return t.deleteNode(ctx, node).Name, true
}

// deleteNode returns the Node as it was last, since a Job may be upgrading it.
func (t *trial) deleteNode(ctx context.Context, node corev1.Node) corev1.Node {
	t.destroyed, t.deleted = true, true
	t.declareUnseen(ctx, node.Name)
	Eventually(func(g Gomega) {
		g.Expect(t.Client.Get(ctx, client.ObjectKeyFromObject(&node), &node)).To(Succeed())
		g.Expect(t.Client.Delete(ctx, &node, client.Preconditions{ResourceVersion: &node.ResourceVersion})).To(Succeed())
	}).Should(Succeed())
	Expect(t.RemoveNodes(ctx, node.Name)).To(Succeed())
	t.machines.down.Delete(node.Name)
	return node
}

func (m *machines) isDown(node string) bool {
	_, down := m.down.Load(node)
	return down
}

func (m *machines) breakdowns() map[string]*breakdown { return contents[*breakdown](&m.down) }
func (m *machines) absences() map[string]*absence     { return contents[*absence](&m.away) }

func contents[T any](from *sync.Map) map[string]T {
	all := map[string]T{}
	for key, value := range from.Range {
		name, _ := key.(string)
		all[name], _ = value.(T)
	}
	return all
}
