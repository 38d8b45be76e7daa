package slots_test

import (
	"context"

	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
)

func Example() {
	var client kubernetes.Interface // Your own.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	policy := &gates.Policy{Gates: []gates.Gate{{Name: "one-at-a-time", Condition: &gates.Budget{}}}}
	if err := policy.Validate(); err != nil {
		panic(err)
	}
	collector := gates.NewCollector(client, policy, gates.Options{})
	store := slots.New(client, collector, slots.Options{})
	go collector.Run(ctx)
	<-collector.Synced()

	verdict, err := store.Acquire(ctx, "worker-1", "my-program")
	if err != nil || !verdict.Allowed {
		return
	}
	// Drain and reboot, and at the next start:
	_ = store.Release(ctx, "worker-1", "my-program")
}
