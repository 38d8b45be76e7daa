package notify

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	// rereadEvery renews the Event about a bad URL before the API server drops it.
	rereadEvery   = 30 * time.Minute
	flushPatience = 3 * time.Second
)

// Setup returns a Notifier that follows the named Secret while mgr runs, on
// every replica. With no name it returns nil, which discards messages.
//
// It needs list and watch on that one Secret, and to create events.k8s.io Events in its namespace.
func Setup(mgr manager.Manager, namespace, secretName string) (*Notifier, error) {
	if secretName == "" {
		return nil, nil //nolint:nilnil // A nil Notifier is ready to use.
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("creating a client for the notification Secret: %w", err)
	}
	if err := registerMetrics(metrics.Registry); err != nil {
		return nil, fmt.Errorf("registering the notification metrics: %w", err)
	}
	n := newNotifier(mgr.GetLogger().WithName("notify").WithValues("secret", namespace+"/"+secretName), defaultPacing)
	return n, mgr.Add(&secretFollower{
		notifier:     n,
		managerCache: mgr.GetCache(),
		recorder:     mgr.GetEventRecorder("nodegate"),
		source: cache.NewListWatchFromClient(core.RESTClient(), "secrets", namespace,
			fields.OneTermEqualSelector("metadata.name", secretName)),
	})
}

// secretFollower has its own informer, because the manager's cache would list every Secret of the namespace.
type secretFollower struct {
	notifier     *Notifier
	recorder     events.EventRecorder
	source       cache.ListerWatcher
	managerCache ctrlcache.Cache
}

// GetCache makes the manager treat this as it does a cache: it runs on every replica,
// and stops only after the controllers, whose last messages would otherwise be lost.
func (f *secretFollower) GetCache() ctrlcache.Cache { return f.managerCache }

// Start follows the Secret until ctx ends.
func (f *secretFollower) Start(ctx context.Context) error {
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	defer f.notifier.flush(flushPatience)

	changed := sleep.NewSignal()
	signal := func(any) { changed.Send() }
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: f.source,
		ObjectType:    &corev1.Secret{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, secret any) { signal(secret) },
		},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	for ctx.Err() == nil {
		f.load(sending, store)
		_ = sleep.Until(ctx, changed, rereadEvery)
	}
	return nil
}

func (f *secretFollower) load(ctx context.Context, store cache.Store) {
	var targets []target
	valid := 0.0
	for _, item := range store.List() {
		secret := item.(*corev1.Secret) //nolint:errcheck // The informer holds nothing else.
		var problems []error
		if targets, problems = parseTargets(secret.Data); len(problems) == 0 {
			valid = 1
		}
		for _, problem := range problems {
			f.notifier.log.Error(problem, "The notification Secret is not valid")
		}
		if len(problems) > 0 {
			f.recorder.Eventf(secret, nil, corev1.EventTypeWarning, "InvalidURL", "Load", "%s", summary(problems))
		}
	}
	f.notifier.use(ctx, targets)
	secretValid.Set(valid)
	if len(targets) == 0 {
		f.notifier.log.Info("Notifications go nowhere: the Secret is missing or holds no valid URL")
		return
	}
	f.notifier.log.Info("Loaded the notification Secret", "receivers", len(targets))
}

func summary(problems []error) string {
	if len(problems) == 1 {
		return problems[0].Error()
	}
	return fmt.Sprintf("%v (and %d more in nodegate's log)", problems[0], len(problems)-1)
}
