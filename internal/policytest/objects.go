package policytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// objectsIn reads a manifest, or the items of a List. It is strict with what a person typed,
// since what kubectl wrote may have the fields of a later Kubernetes.
func objectsIn(node *yaml.Node, isTyped bool) (objects []object, _ error) {
	nodes := []*yaml.Node{node}
	// Nothing has bounded the aliases in a file of objects, so only the library may follow them.
	var list struct {
		Kind  string
		Items yaml.Node
	}
	if node.Decode(&list) == nil && strings.HasSuffix(list.Kind, "List") && !list.Items.IsZero() {
		nodes = cmp.Or(list.Items.Alias, &list.Items).Content
	}
	for _, node := range nodes {
		o, err := readObject(node, isTyped)
		if err != nil {
			return nil, fmt.Errorf("the object at line %d: %w", node.Line, err)
		}
		objects = append(objects, o)
	}
	return objects, nil
}

func readObject(node *yaml.Node, isTyped bool) (o object, _ error) {
	o.Unstructured = &unstructured.Unstructured{}
	var fields map[string]any
	keepAsText(node)
	if err := node.Decode(&fields); err != nil {
		return o, err
	}
	// By way of JSON, numbers get the types that they have when they come from a server.
	text, err := json.Marshal(fields)
	if err = cmp.Or(err, kjson.Unmarshal(text, &o.Object)); err != nil {
		return o, err
	}
	var meta metav1.PartialObjectMetadata
	head := map[string]any{"apiVersion": o.Object["apiVersion"], "kind": o.Object["kind"], "metadata": o.Object["metadata"]}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(head, &meta, isTyped); err != nil {
		return o, fmt.Errorf("%w; names and labels are text, so put a number in quotes", err)
	}
	if meta.APIVersion == "" || meta.Kind == "" || meta.Name == "" {
		return o, errors.New("it needs an apiVersion, a kind and a metadata.name")
	}
	o.SetGeneration(cmp.Or(meta.Generation, 1)) // As an API server would.
	o.key = objectKey{meta.GroupVersionKind().GroupKind(), meta.Namespace, meta.Name}
	if newTyped, isKnown := typedKinds[o.key.kind]; isKnown {
		o.typed = newTyped()
		return o, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.Object, o.typed, isTyped)
	}
	return o, nil
}

// keepAsText keeps YAML from giving a type to dates and keys, as kubectl does.
func keepAsText(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge"
		if child.Kind == yaml.ScalarNode && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		keepAsText(child)
	}
}

// object is a given one, with its Go type if nodegate reads such objects itself.
type object struct {
	*unstructured.Unstructured
	key   objectKey
	typed any
}

type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

var typedKinds = map[schema.GroupKind]func() any{
	{Kind: "Node"}:                     func() any { return &corev1.Node{} },
	{Kind: "Pod"}:                      func() any { return &corev1.Pod{} },
	{Group: "apps", Kind: "DaemonSet"}: func() any { return &appsv1.DaemonSet{} },
	{Group: "batch", Kind: "Job"}:      func() any { return &batchv1.Job{} },

	{Group: v1alpha1.GroupVersion.Group, Kind: "GateOverride"}: func() any { return &v1alpha1.GateOverride{} },
}
