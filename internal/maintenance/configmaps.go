package maintenance

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	// compressAbove leaves documents readable until they threaten the 1 MiB that a ConfigMap holds.
	compressAbove   = 256 << 10
	maxDocumentSize = 64 << 20
)

// configMaps reads and writes the ConfigMaps of our namespace.
type configMaps struct {
	client    kubernetes.Interface
	namespace string
	// release names the chart's Role.
	release string
}

// OwnedMeta is the metadata of an object that the process creates. The chart's
// Role owns it, so an uninstall removes it, and takes away the right to create
// it again in the same stroke.
func OwnedMeta(ctx context.Context, client kubernetes.Interface, namespace, release, name string) (metav1.ObjectMeta, error) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/name": "nodegate"}}
	role, err := client.RbacV1().Roles(namespace).Get(ctx, release, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return meta, nil // Our rights do not come from the chart.
	}
	if err != nil {
		return meta, fmt.Errorf("finding the owner of %s: %w", name, err)
	}
	meta.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role", Name: role.Name, UID: role.UID,
	}}
	return meta, nil
}

// get reads a ConfigMap live. One that does not exist reads as blank.
func (c configMaps) get(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	stored, err := c.client.CoreV1().ConfigMaps(c.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return blankConfigMap(name), nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s: %w", name, err)
	}
	return stored, nil
}

func blankConfigMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// swap stores data in place of previous, unless somebody else has written since.
func (c configMaps) swap(ctx context.Context, previous *corev1.ConfigMap, data map[string]string) (stored *corev1.ConfigMap, err error) {
	next := &corev1.ConfigMap{ObjectMeta: previous.ObjectMeta}
	if err := pack(next, data); err != nil {
		return nil, err
	}
	api := c.client.CoreV1().ConfigMaps(c.namespace)
	if next.ResourceVersion != "" {
		stored, err = api.Update(ctx, next, metav1.UpdateOptions{})
	} else if next.ObjectMeta, err = OwnedMeta(ctx, c.client, c.namespace, c.release, previous.Name); err == nil {
		stored, err = api.Create(ctx, next, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("writing ConfigMap %s: %w", previous.Name, err)
	}
	return stored, nil
}

// lostRace reports whether a swap failed because previous was out of date.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// watch calls changed with each version of one ConfigMap, and with a blank one
// when it is deleted. Watching by name lets RBAC grant it by name.
func (c configMaps) watch(ctx context.Context, name string, changed func(*corev1.ConfigMap)) feed {
	informer := coreinformers.NewFilteredConfigMapInformer(c.client, c.namespace, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	})
	go informer.RunWithContext(ctx)
	return feed{informer, onChange(func(_, current *corev1.ConfigMap) { changed(cmp.Or(current, blankConfigMap(name))) })}
}

// onChange adapts one function to an informer. Nil stands for "did not exist".
func onChange[T any](changed func(old, current *T)) cache.ResourceEventHandler {
	typed := func(object any) *T {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		value, _ := object.(*T)
		return value
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(current any) { changed(nil, typed(current)) },
		UpdateFunc: func(old, current any) { changed(typed(old), typed(current)) },
		DeleteFunc: func(old any) { changed(typed(old), nil) },
	}
}

// pack sets a ConfigMap's content. A large value goes under "KEY.gz".
func pack(configMap *corev1.ConfigMap, data map[string]string) error {
	configMap.Data, configMap.BinaryData = map[string]string{}, map[string][]byte{}
	for key, value := range data {
		if len(value) <= compressAbove {
			configMap.Data[key] = value
			continue
		}
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = io.WriteString(writer, value) // Close reports the same error.
		if err := writer.Close(); err != nil {
			return fmt.Errorf("compressing %s: %w", key, err)
		}
		configMap.BinaryData[key+".gz"] = packed.Bytes()
	}
	return nil
}

// unpack reads a value that pack stored. A missing one is empty.
func unpack(configMap *corev1.ConfigMap, key string) ([]byte, error) {
	packed, compressed := configMap.BinaryData[key+".gz"]
	if !compressed {
		return []byte(configMap.Data[key]), nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxDocumentSize))
}

// unpackJSON decodes a value into target, which a missing value leaves alone.
func unpackJSON(configMap *corev1.ConfigMap, key string, target any) error {
	data, err := unpack(configMap, key)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, target)
	}
	if err != nil {
		return fmt.Errorf("reading %s in ConfigMap %s: %w", key, configMap.Name, err)
	}
	return nil
}
