package rig

import (
	"context"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Observer sees every state that some objects pass through, which polling would not.
type Observer[T client.Object] struct {
	mutex   sync.Mutex
	objects map[string]T
}

// Observe calls check with all the objects after each change, until the spec ends.
func Observe[T client.Object](ctx context.Context, resource, namespace string, example T, check func(map[string]T)) *Observer[T] {
	GinkgoHelper()
	o := &Observer[T]{objects: map[string]T{}}
	change := func(item any, deleted bool) {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(item)
		if object, ok := item.(T); ok && !deleted {
			o.objects[key] = object
		} else {
			delete(o.objects, key)
		}
		check(o.objects)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.Clientset.CoreV1().RESTClient(), resource, namespace, fields.Everything()),
		ObjectType:    example,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(item any) { change(item, false) },
			UpdateFunc: func(_, item any) { change(item, false) },
			DeleteFunc: func(item any) { change(item, true) },
		},
	})
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	DeferCleanup(stop)
	go informer.RunWithContext(life)
	Eventually(informer.HasSynced).Should(BeTrue())
	return o
}

// Read runs assertions on what check has recorded.
func (o *Observer[T]) Read(assertions func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	assertions()
}
