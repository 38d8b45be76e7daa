package maintenance

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
)

const historyName = "nodegate-history"

func newCollector(configMaps configMaps, opts *Options) *gates.Collector {
	return gates.NewCollector(configMaps.client, &gates.Policy{}, gates.Options{
		Namespace:   configMaps.namespace,
		History:     ownedHistory{gates.ConfigMapHistory(configMaps.client, configMaps.namespace, historyName), configMaps},
		InCluster:   opts.InCluster,
		DrainTaints: opts.DrainTaints,
	})
}

// ownedHistory creates the history's ConfigMap itself, so that an uninstall removes it.
type ownedHistory struct {
	store      gates.HistoryStore
	configMaps configMaps
}

func (h ownedHistory) Update(ctx context.Context, change func(gates.History) gates.History) error {
	existing, err := h.configMaps.get(ctx, historyName)
	if err == nil && existing.ResourceVersion == "" {
		_, err = h.configMaps.swap(ctx, existing, nil)
	}
	if err != nil && !lostRace(err) {
		return err
	}
	return h.store.Update(ctx, change)
}

// collect runs the collector until ctx ends. The Keeper has read the cluster
// once each of the gates' sources has answered or failed.
func (k *Keeper) collect(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { k.collector.Run(ctx) })
	select {
	case <-ctx.Done():
		return
	case <-k.collector.Synced():
	}
	k.synced.Store(true)
	k.signal()
	k.relay(ctx, k.collector.Changes())
}

// Observed reports whether the snapshot has taken in this version of a node: its
// boot ID, kubelet version and readiness. Subscribers hear when that changes.
func (k *Keeper) Observed(node *corev1.Node) bool { return k.collector.Observed(node) }
