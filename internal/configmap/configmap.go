// Package configmap keeps nodegate's own documents in ConfigMaps: the slots, the soak
// history, the record of recovery, the journal and the published state. Every write is a
// compare-and-swap, and a large value is compressed.
package configmap

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/nodegate/nodegate/internal/kube"
)

const (
	// compressAbove leaves values readable until their size slows each write more than compressing them does.
	compressAbove = 64 << 10
	maxValueSize  = 64 << 20
	gzipSuffix    = ".gz"
)

// Ref names a ConfigMap, which need not exist yet.
type Ref struct {
	Client          kubernetes.Interface
	Namespace, Name string
	// OwnerRole, if set, is the Role that will own it; see [kube.OwnedMeta].
	OwnerRole string
}

// Exists is false of the empty ConfigMap that stands for a missing one.
func Exists(configMap *corev1.ConfigMap) bool { return configMap.Name != "" }

// Get reads the ConfigMap live. A missing one is empty.
func (r Ref) Get(ctx context.Context) (*corev1.ConfigMap, error) {
	stored, err := r.Client.CoreV1().ConfigMaps(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s: %w", r.Name, err)
	}
	return stored, nil
}

// Write stores a changed copy of what Get returned, unless somebody else has written since; see [LostRace].
func (r Ref) Write(ctx context.Context, next *corev1.ConfigMap) (stored *corev1.ConfigMap, err error) {
	api := r.Client.CoreV1().ConfigMaps(r.Namespace)
	if Exists(next) {
		// A program that takes slots may have created it. Failing to adopt it must not lose the write.
		if len(next.OwnerReferences) == 0 {
			owned, _ := kube.OwnedMeta(ctx, r.Client, r.Namespace, r.Name, r.OwnerRole)
			next.OwnerReferences = owned.OwnerReferences
		}
		stored, err = api.Update(ctx, next, metav1.UpdateOptions{})
	} else if next.ObjectMeta, err = kube.OwnedMeta(ctx, r.Client, r.Namespace, r.Name, r.OwnerRole); err == nil {
		stored, err = api.Create(ctx, next, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("writing ConfigMap %s: %w", r.Name, err)
	}
	return stored, nil
}

// LostRace reports whether a write failed because it began from an old version.
func LostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// Watch calls changed with each version, and with an empty one after a delete. Watching by name lets RBAC grant it by name.
func (r Ref) Watch(ctx context.Context, changed func(*corev1.ConfigMap)) cache.InformerSynced {
	informer := coreinformers.NewFilteredConfigMapInformer(r.Client, r.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, r.Name).String()
	})
	return kube.RunInformer(ctx, informer, nil, func(_, current *corev1.ConfigMap) { changed(cmp.Or(current, &corev1.ConfigMap{})) })
}

// Set puts a value under its key, or compressed under KEY.gz if it is large or the key ends so already.
func Set(configMap *corev1.ConfigMap, key string, value []byte) {
	plainKey, compress := strings.CutSuffix(key, gzipSuffix)
	delete(configMap.Data, plainKey)
	delete(configMap.BinaryData, plainKey+gzipSuffix)
	if !compress && len(value) <= compressAbove {
		configMap.Data = labels.Merge(configMap.Data, labels.Set{key: string(value)})
		return
	}
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	_, _ = writer.Write(value)                                // A buffer takes all that it is given.
	_ = writer.Close()
	if configMap.BinaryData == nil {
		configMap.BinaryData = map[string][]byte{}
	}
	configMap.BinaryData[plainKey+gzipSuffix] = packed.Bytes()
}

// Value reads what Set stored. A missing value is empty.
func Value(configMap *corev1.ConfigMap, key string) ([]byte, error) {
	packed, compressed := configMap.BinaryData[strings.TrimSuffix(key, gzipSuffix)+gzipSuffix]
	if !compressed {
		return []byte(configMap.Data[key]), nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxValueSize))
}

// DecodeJSON reads a value into target, which a missing value leaves alone.
func DecodeJSON[T any](configMap *corev1.ConfigMap, key string, target *T) error {
	data, err := Value(configMap, key)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, target)
	}
	if err != nil {
		return fmt.Errorf("reading %s in ConfigMap %s: %w", key, configMap.Name, err)
	}
	return nil
}

// Key is one value of a ConfigMap.
type Key struct {
	Ref
	Key string
}

// StateName is the ConfigMap in which the leader publishes what decisions rest on.
const StateName = "nodegate-state"

// HistoryKey holds the soak history.
const HistoryKey = "history.json.gz"

// Update passes the value to change, and stores the result unless that is nil. It leaves other keys alone.
func (k Key) Update(ctx context.Context, change func(stored []byte) []byte) error {
	return retry.OnError(retry.DefaultRetry, LostRace, func() error {
		configMap, err := k.Get(ctx)
		if err != nil {
			return err
		}
		stored, err := Value(configMap, k.Key)
		if err != nil {
			// Waiting would not mend it.
			klog.FromContext(ctx).Error(err, "Starting a damaged value afresh", "configMap", k.Name, "key", k.Key)
			stored = nil
		}
		if changed := change(stored); changed != nil {
			Set(configMap, k.Key, changed)
			_, err = k.Write(ctx, configMap)
			return err
		}
		return nil
	})
}
