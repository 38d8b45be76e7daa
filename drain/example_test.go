package drain_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodegate/nodegate/drain"
)

// exampleCluster has one node, with a DaemonSet's pod and a StatefulSet's.
func exampleCluster() kubernetes.Interface {
	client := fake.NewClientset(testNode(), testPod("logs-x7k2p", "DaemonSet", "logs"), testPod("db-0", "StatefulSet", "db"))
	client.PrependReactor("create", "pods/eviction", func(action clienttesting.Action) (bool, runtime.Object, error) {
		create, _ := action.(clienttesting.CreateAction)
		eviction, _ := create.GetObject().(metav1.Object)
		return true, nil, client.Tracker().Delete(action.GetResource(), eviction.GetNamespace(), eviction.GetName())
	})
	return client
}

func ExampleRun() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()

	result, err := drain.Run(ctx, exampleCluster(), "worker-1", drain.Options{
		Owner:     "my-rebooter",
		OnBlocked: []drain.Action{drain.Surge},
	})
	if errors.Is(err, drain.ErrBlocked) {
		fmt.Println("try again later:", result.Summary())
	} else if err != nil {
		fmt.Println(err)
	}
	for _, pod := range result.Pods {
		fmt.Println(pod)
	}
	// Output:
	// shop/db-0: was evicted
	// shop/logs-x7k2p: belongs to DaemonSet logs
}

func ExampleForecast() {
	result, err := drain.Forecast(context.Background(), exampleCluster(), "worker-1", drain.Options{})
	if err != nil {
		fmt.Println(err)
	}
	for _, pod := range result.Pods {
		fmt.Println(pod.Name, pod.State)
	}
	// Output:
	// db-0 Evicting
	// logs-x7k2p Skipped
}

func ExamplePass() {
	client := exampleCluster()
	reconcile := func(ctx context.Context) (requeue bool, err error) {
		if err := drain.Cordon(ctx, client, "worker-1", "my-controller"); err != nil {
			return false, err
		}
		result, err := drain.Pass(ctx, client, "worker-1", drain.Options{})
		if err != nil {
			return false, err
		}
		fmt.Println(result.Summary())
		return !result.Done, nil
	}
	for requeue := true; requeue; {
		requeue, _ = reconcile(context.Background())
	}
	// Output:
	// 1 pod left: shop/db-0: was evicted
	// no pods left
}

func ExampleSteer() {
	var spec corev1.PodSpec
	if err := drain.Steer(&spec, "worker-1", nil); err != nil {
		fmt.Println(err)
	}
	rule := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0]
	fmt.Println(rule.Key, rule.Operator, rule.Values)
	// Output: metadata.name NotIn [worker-1]
}
