package gates

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

const (
	historyKey     = "history.json.gz"
	maxHistorySize = 32 << 20
)

// ConfigMapHistory returns a store that keeps the history, compressed, in one
// ConfigMap. It needs get, create and update, and leaves other keys alone.
func ConfigMapHistory(client kubernetes.Interface, namespace, name string) HistoryStore {
	return &configMapHistory{configMaps: client.CoreV1().ConfigMaps(namespace), name: name}
}

type configMapHistory struct {
	configMaps corev1client.ConfigMapInterface
	name       string
}

func (s *configMapHistory) Update(ctx context.Context, change func(History) History) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, raced, func() error { return s.tryUpdate(ctx, change) })
}

func (s *configMapHistory) tryUpdate(ctx context.Context, change func(History) History) error {
	configMap, err := s.configMaps.Get(ctx, s.name, metav1.GetOptions{})
	absent := apierrors.IsNotFound(err)
	if absent {
		configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: s.name}}
	} else if err != nil {
		return err
	}
	stored, err := decodeHistory(configMap.BinaryData[historyKey])
	if err != nil {
		// Waiting would not mend it, and would hold every soak gate for ever.
		klog.FromContext(ctx).Error(err, "Starting the soak history afresh", "configMap", s.name)
	}
	changed := change(stored)
	if changed == nil {
		return nil
	}
	if configMap.BinaryData == nil {
		configMap.BinaryData = map[string][]byte{}
	}
	if configMap.BinaryData[historyKey], err = encodeHistory(changed); err != nil {
		return err
	}
	if absent {
		_, err = s.configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	} else {
		_, err = s.configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	return err
}

func encodeHistory(history History) ([]byte, error) {
	var data bytes.Buffer
	compressor := gzip.NewWriter(&data)
	if err := json.NewEncoder(compressor).Encode(history); err != nil {
		return nil, fmt.Errorf("encoding the history: %w", err)
	}
	if err := compressor.Close(); err != nil {
		return nil, fmt.Errorf("compressing the history: %w", err)
	}
	return data.Bytes(), nil
}

func decodeHistory(data []byte) (History, error) {
	if len(data) == 0 {
		return History{}, nil
	}
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return History{}, fmt.Errorf("decompressing the history: %w", err)
	}
	var history History
	if err := json.NewDecoder(io.LimitReader(text, maxHistorySize)).Decode(&history); err != nil {
		return History{}, fmt.Errorf("decoding the history: %w", err)
	}
	return history, nil
}
