package gates

import (
	"time"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/noderecord"
)

// KindSmokeTest is the kind of a [SmokeTest].
const KindSmokeTest Kind = "smokeTest"

func init() { register[*SmokeTest](kindInfo{name: KindSmokeTest, ignoresDrains: true, single: true}) }

// SmokeTest is closed while a node with a new boot ID or kubelet has yet to run a pod that resolves
// a name, and reaches the API's Service and a pod on another node. It never holds such a node itself.
type SmokeTest struct {
	// Timeout is how long that pod may take to start and end. The default is 5m.
	Timeout Duration `json:"timeout,omitzero"`
}

func (g *SmokeTest) validate(at decode.Field) {
	if g.Timeout != 0 && g.Timeout < Duration(time.Second) {
		at.Child("timeout").Problem("must be at least 1s")
	}
}

func (g *SmokeTest) summarizeRecord(v *view, record *noderecord.Record) data {
	if record.Boots == nil {
		return unreadable("nodegate has not begun to test nodes")
	}
	var owing []owingNode
	for _, node := range v.needingSmokeTest(record) {
		if !isIgnored(node) {
			smoke := record.SmokeOf(node)
			owing = append(owing, owingNode{Name: node.Name, Evidence: node.Name + ": " + smoke.Evidence, Since: smoke.Since, Damaged: smoke.State == noderecord.SmokeFailed})
		}
	}
	summary := withLeftOut("no node awaits its smoke test", v, record.Smoke, func(test noderecord.Smoke) []string { return test.LeftOut })
	return data{Summary: summary}.with(newOwing(owing, v, record))
}

// Unproven names nodes that have yet to pass the policy's smoke test, those that have failed it first.
func (s *Snapshot) Unproven(policy *Policy) (nodes []string) {
	for i := range policy.Gates {
		if d := s.data[policy.Gates[i].Name]; policy.Gates[i].kind().name == KindSmokeTest {
			for _, node := range detailOf[owingDetail](&d).Owing {
				nodes = append(nodes, node.Name)
			}
		}
	}
	return nodes
}

func (g *SmokeTest) evaluate(d *data, e *evaluation) Result { return evaluateOwing(d, e) }
