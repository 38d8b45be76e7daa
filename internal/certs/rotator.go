package certs

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	// settle is how long API servers get to notice a new CA before we serve under it.
	settle = 10 * time.Second
	// overlap is how long other replicas get to leave the old CA before it is dropped.
	overlap = 10 * time.Minute

	resync       = time.Minute
	retryAfter   = settle / 2
	syncTimeout  = 30 * time.Second
	fieldManager = "nodegate-certs"
)

// rotator manages the certificate without a leader. The Secret holds the newest
// pair, and a compare-and-swap picks one issuer. Each replica then adds the new
// CA to the caBundles, waits, serves the new pair, waits, and drops the old CA,
// so that whatever any replica serves is trusted throughout.
type rotator struct {
	client kubernetes.Interface
	opts   Options
	source *Source
	clock  clock.PassiveClock

	serving, newest *pair
	// publishedAt is when we first saw newest in every caBundle; zero until then.
	publishedAt time.Time
	issuedAt    time.Time
}

func newRotator(client kubernetes.Interface, opts Options, source *Source) *rotator {
	return &rotator{client: client, opts: opts, source: source, clock: clock.RealClock{}}
}

// NeedLeaderElection is false because followers serve too.
func (*rotator) NeedLeaderElection() bool { return false }

// Start keeps the certificate fresh until ctx ends.
func (r *rotator) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithName("certs"))
	changed := r.watch(ctx)
	for ctx.Err() == nil {
		err := r.sync(ctx)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot maintain the serving certificate; trying again")
		}
		wait := resync
		if err != nil || r.serving != r.newest {
			wait = retryAfter
		}
		_ = sleep.Until(ctx, changed, wait)
	}
	return nil
}

// watch signals changes to our three objects. Selecting each by name lets RBAC
// grant nothing on their neighbours.
func (r *rotator) watch(ctx context.Context) sleep.Signal {
	named := func(name string) func(*metav1.ListOptions) {
		return func(o *metav1.ListOptions) {
			o.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
		}
	}
	secret := coreinformers.NewFilteredSecretInformer(r.client, r.opts.Namespace, 0, nil, named(r.opts.secretName()))
	validating := admissioninformers.NewFilteredValidatingWebhookConfigurationInformer(r.client, 0, nil, named(r.opts.Name))
	mutating := admissioninformers.NewFilteredMutatingWebhookConfigurationInformer(r.client, 0, nil, named(r.opts.Name))
	changed := sleep.NewSignal()
	kube.RunInformer(ctx, secret, nil, func(_, _ *corev1.Secret) { changed.Send() })
	kube.RunInformer(ctx, validating, nil, func(_, _ *admissionv1.ValidatingWebhookConfiguration) { changed.Send() })
	kube.RunInformer(ctx, mutating, nil, func(_, _ *admissionv1.MutatingWebhookConfiguration) { changed.Send() })
	return changed
}

// sync takes the rotation as far as it can go now. Trouble with the Secret does
// not stop it from keeping the pair that it has trusted.
func (r *rotator) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	secretErr := retry.RetryOnConflict(retry.DefaultRetry, func() error { return r.syncSecret(ctx) })
	if r.newest == nil {
		return secretErr
	}
	wanted := r.trust()
	// Without the Secret we cannot know that nobody has moved on to a newer CA.
	wanted.keepOthers = wanted.keepOthers || secretErr != nil
	if err := publish(ctx, r.client, r.opts.Name, wanted); err != nil {
		return errors.Join(secretErr, err)
	}
	r.advance(ctx)
	return secretErr
}

// syncSecret adopts the pair in the Secret, first replacing one that is unfit or due.
func (r *rotator) syncSecret(ctx context.Context) error {
	secrets := r.client.CoreV1().Secrets(r.opts.Namespace)
	secret, err := secrets.Get(ctx, r.opts.secretName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret, err = r.recreateSecret(ctx)
	}
	if err != nil {
		return fmt.Errorf("reading the certificate: %w", err)
	}
	now := r.clock.Now()
	stored, unfit := load(secret.Data, r.opts, now)
	if unfit == nil {
		// A pair that is due still serves, should its renewal fail.
		r.adopt(stored)
		if !stored.due(now) {
			return nil
		}
		unfit = errors.New("it is due for renewal")
	}
	// Replicas whose clocks disagree by months would otherwise reissue without pause.
	if now.Sub(r.issuedAt) < settle {
		return fmt.Errorf("waiting to replace the certificate again: %w", unfit)
	}
	if secret.Data, err = issue(r.opts, now); err != nil {
		return err
	}
	if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager}); err != nil {
		return fmt.Errorf("storing a new certificate: %w", err)
	}
	r.issuedAt = now
	log.FromContext(ctx).Info("Issued a serving certificate", "reason", unfit.Error())
	issued, err := load(secret.Data, r.opts, now)
	if err == nil {
		r.adopt(issued)
	}
	return err
}

// recreateSecret replaces a deleted Secret with an empty one. It applies,
// because RBAC can limit that to one name. The chart's Role owns the result, so
// that one made during an uninstall does not stay behind.
func (r *rotator) recreateSecret(ctx context.Context) (*corev1.Secret, error) {
	role, err := r.client.RbacV1().Roles(r.opts.Namespace).Get(ctx, r.opts.Name+"-certs", metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("finding an owner for the missing Secret %s: %w", r.opts.secretName(), err)
	}
	owner := applymeta.OwnerReference().WithAPIVersion(rbacv1.SchemeGroupVersion.String()).WithKind("Role").WithName(role.Name).WithUID(role.UID)
	empty := applycore.Secret(r.opts.secretName(), r.opts.Namespace).WithOwnerReferences(owner)
	return r.client.CoreV1().Secrets(r.opts.Namespace).Apply(ctx, empty, metav1.ApplyOptions{FieldManager: fieldManager})
}

func (r *rotator) adopt(p *pair) {
	if !p.equal(r.newest) {
		r.newest, r.publishedAt = p, time.Time{}
	}
}

func (r *rotator) trust() trust {
	needed := []*x509.Certificate{r.newest.ca}
	if r.serving != nil && !r.serving.ca.Equal(r.newest.ca) {
		needed = append(needed, r.serving.ca)
	}
	return trust{needed: needed, keepOthers: r.publishedAt.IsZero() || r.clock.Since(r.publishedAt) < overlap}
}

// advance serves the newest pair once it has settled. A replica with nothing
// valid to serve has no calls to lose, and does not wait.
func (r *rotator) advance(ctx context.Context) {
	now := r.clock.Now()
	if r.publishedAt.IsZero() {
		r.publishedAt = now
	}
	usable := r.serving != nil && now.Before(r.serving.cert.Leaf.NotAfter)
	if r.serving == r.newest || usable && now.Sub(r.publishedAt) < settle {
		return
	}
	r.serving = r.newest
	r.source.serving.Store(&r.serving.cert)
	log.FromContext(ctx).Info("Serving a certificate", "expires", r.serving.cert.Leaf.NotAfter)
}
