package notify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodegate/nodegate/internal/kube"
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
		return nil, nil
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

	var latest atomic.Pointer[corev1.Secret]
	changed := sleep.NewSignal()
	informer := cache.NewSharedIndexInformer(f.source, &corev1.Secret{}, 0, nil)
	cache.WaitForCacheSync(ctx.Done(), kube.RunInformer(ctx, informer, nil, func(_, secret *corev1.Secret) {
		latest.Store(secret)
		changed.Send()
	}))
	for ctx.Err() == nil {
		f.load(sending, latest.Load())
		_ = sleep.Until(ctx, changed, rereadEvery)
	}
	return nil
}

// load takes nil for a Secret that is missing.
func (f *secretFollower) load(ctx context.Context, secret *corev1.Secret) {
	var targets []target
	valid := 0.0
	if secret != nil {
		var problems []error
		targets, problems = parseTargets(secret.Data)
		for _, problem := range problems {
			f.notifier.log.Error(problem, "The notification Secret is not valid")
		}
		if len(problems) > 0 {
			f.recorder.Eventf(secret, nil, corev1.EventTypeWarning, "InvalidURL", "Load", "%s", summary(problems))
		} else {
			valid = 1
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

// maxLines bounds the URLs of one Secret, good or bad.
const maxLines = 20

// target is one valid URL. The URL is a credential, so messages name its place in the Secret.
type target struct {
	url    string
	place  string
	sender sender
}

// parseTargets reads one URL a line from every key of a Secret. A bad line does not spoil the others.
func parseTargets(data map[string][]byte) (targets []target, problems []error) {
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		for i, line := range strings.Split(string(data[key]), "\n") {
			address := strings.TrimFunc(line, isPadding)
			if address == "" || address[0] == '#' || seen[address] {
				continue
			}
			place := fmt.Sprintf("key %s, line %d", key, i+1)
			if len(seen) == maxLines {
				return targets, append(problems, fmt.Errorf("%s and later lines are ignored: the limit is %d URLs", place, maxLines))
			}
			seen[address] = true
			if s, err := newSender(address); err != nil {
				problems = append(problems, fmt.Errorf("%s is ignored: %w", place, err))
			} else {
				targets = append(targets, target{url: address, place: place, sender: s})
			}
		}
	}
	if len(seen) == 0 {
		problems = append(problems, errors.New("it holds no URL"))
	}
	return targets, problems
}

// isPadding matches what shells and editors leave around a value.
func isPadding(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("\"'`“”‘’\ufeff", r)
}
