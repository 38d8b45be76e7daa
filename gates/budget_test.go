package gates

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

func TestBudget(t *testing.T) {
	const one, two, byZone = "budget: {}", "budget: {maxUnavailable: 2}", "budget: {maxUnavailable: 3, topologyKey: zone}"
	east, west, web := label("zone", "east"), label("zone", "west"), label("pool", "web")
	etcd := label("node-role.kubernetes.io/etcd", "true")
	aCordoned := nodes(node("a", cordoned), node("b"), node("c"))
	planes := nodes(node("cp1", controlPlane), node("cp2", controlPlane), node("w", web))
	runGateCases(t, map[string]gateCase{
		"nothing is out":                  {one, world{nodes: fleet(2, 0)}, "n0000", Open, "0 other nodes out, 1 allowed"},
		"another node is Ready, cordoned": {one, world{nodes: aCordoned}, "b", Closed, "1 node may be out, and a is cordoned"},
		"another node is NotReady":        {one, world{nodes: fleet(2, 1)}, "n0001", Closed, "1 node may be out, and n0000 is NotReady"},
		"a slot, before its cordon":       {one, world{nodes: fleet(2, 0), slots: []string{"n0000"}}, "n0001", Closed, "1 node may be out, and n0000 is in maintenance"},
		"the target is already cordoned":  {one, world{nodes: aCordoned}, "a", Open, "0 other nodes out, 1 allowed"},
		"no target stands for one more":   {one, world{nodes: aCordoned}, "", Closed, "1 node may be out, and a is cordoned"},
		"a slot and its cordon are one":   {two, world{nodes: aCordoned, slots: []string{"a"}}, "b", Open, "1 other node out, 2 allowed"},
		"a percentage rounds up":          {"budget: {maxUnavailable: 10%}", world{nodes: fleet(11, 1)}, "n0005", Open, "1 other node out, 2 allowed"},
		"zero":                            {"budget: {maxUnavailable: 0}", world{nodes: fleet(2, 0)}, "n0000", Closed, "no node may be out"},
		"a target outside the selector":   {"budget: {nodes: pool=web}", world{nodes: nodes(node("a", web, cordoned), node("b"))}, "b", Open, "this budget does not count b"},
		"a slot outside the selector": {"budget: {nodes: pool=web}", world{nodes: nodes(node("a", web), node("b")), slots: []string{"b"}}, "a",
			Open, "0 other nodes out, 1 allowed"},
		"a slot inside the selector": {"budget: {nodes: pool=web}", world{nodes: nodes(node("a", web), node("b", web)), slots: []string{"b"}}, "a",
			Closed, "1 node may be out, and b is in maintenance"},
		"a second control plane": {two, world{nodes: planes, slots: []string{"cp1"}}, "cp2",
			Closed, "only one control-plane node may be out, and cp1 is in maintenance"},
		"a second control plane, whatever the selector": {"budget: {nodes: pool=web}", world{nodes: planes, slots: []string{"cp1"}}, "cp2",
			Closed, "only one control-plane node may be out, and cp1 is in maintenance"},
		"a dead control plane cannot be left out": {two,
			world{nodes: nodes(node("cp1", controlPlane, notReady, label(IgnoreLabel, "true")), node("cp2", controlPlane))}, "cp2",
			Closed, "only one control-plane node may be out, and cp1 is NotReady"},
		"a second node that only runs etcd": {two, world{nodes: nodes(node("e1", etcd), node("e2", etcd)), slots: []string{"e1"}}, "e2",
			Closed, "only one control-plane node may be out, and e1 is in maintenance"},
		"a worker beside a control plane": {two, world{nodes: planes, slots: []string{"cp1"}}, "w", Open, "1 other node out, 2 allowed"},
		"the same zone":                   {byZone, world{nodes: nodes(node("a", east, cordoned), node("b", east))}, "b", Open, "1 other node out, 3 allowed"},
		"another zone": {byZone, world{nodes: nodes(node("a", east, cordoned), node("b", west))}, "b",
			Closed, "one zone at a time, and a is out in east while b is in west"},
		"a slot in another zone": {byZone, world{nodes: nodes(node("a", east), node("b", west)), slots: []string{"a"}}, "b",
			Closed, "one zone at a time, and a is out in east while b is in west"},
		"nodes with no zone go singly": {byZone, world{nodes: aCordoned}, "b", Closed, "one zone at a time, and a is out in none while b is in none"},
		"a long-dead node": {one, world{nodes: nodes(node("a", readiness(corev1.ConditionUnknown, noon.Add(-48*time.Hour))), node("b"))}, "b",
			Closed, "1 node may be out, and a is NotReady; to leave out a node that is down for good, run 'kubectl label node a nodegate.dev/ignore=true'"},
		"a dead node that was left out": {one, world{nodes: nodes(node("a", notReady, label(IgnoreLabel, "true")), node("b"))}, "b",
			Open, "0 other nodes out, 1 allowed"},
	})
}

func TestBudgetAgreesWithCountingEveryNode(t *testing.T) {
	checkProperty(t, func(r *rapid.T) {
		size := rapid.IntRange(1, 400).Draw(r, "size")
		limit, down := rapid.IntRange(0, size).Draw(r, "limit"), rapid.IntRange(0, size).Draw(r, "down")
		w, target := world{nodes: fleet(size, down)}, rapid.IntRange(0, size-1).Draw(r, "target")
		out := map[int]bool{target: true}
		for i := range down {
			out[i] = true
		}
		for _, i := range rapid.SliceOf(rapid.IntRange(0, size-1)).Draw(r, "slots") {
			w.slots, out[i] = append(w.slots, w.nodes[i].Name), true
		}
		policy := oneGate(t, fmt.Sprintf("budget: {maxUnavailable: %d}", limit))
		result := Survey(policy, w.snapshot(t, policy), NodeOf(w.nodes[target]), noon)[0]
		if (result.State == Open) != (len(out) <= limit) {
			r.Fatalf("%d of %d would be out, and the gate is %s: %s", len(out), limit, result.State, result.Evidence)
		}
	})
}
