package upgrader_test

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/upgrader"
	"github.com/nodegate/nodegate/webhook"
)

// A program of your own can serve the webhook and run the controllers, from the public packages alone.
func Example() {
	var mgr manager.Manager // Your own, with v1alpha1 in its scheme.
	var policy *gates.Policy
	ctx, client := context.Background(), kubernetes.NewForConfigOrDie(mgr.GetConfig())

	collector := gates.NewCollector(client, policy, gates.Options{})
	store := slots.New(client, collector, slots.Options{Namespace: "ops", RunUser: "system:serviceaccount:ops:upgrader"})
	store.Watch(ctx)
	go collector.Run(ctx)
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _ = store.Sweep(ctx) }, time.Second)

	for path, handler := range webhook.Routes(webhook.Options{Admitter: store, Nodes: collector, Client: client}) {
		mgr.GetWebhookServer().Register(path, handler)
	}
	err := upgrader.Setup(mgr, upgrader.Options{
		Namespace: "ops", ServiceAccount: "upgrader", Admitter: store, Nodes: collector, Changes: collector.Changes(),
	})
	if err != nil {
		panic(err)
	}
}
