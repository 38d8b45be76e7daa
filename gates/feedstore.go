package gates

import (
	"fmt"
	"reflect"

	"k8s.io/client-go/tools/cache"
)

// These methods make a feed the store of a reflector.

// trimmed marks an object that has been through trim, which must not run twice.
type trimmed[T object] struct {
	object
	value T
}

// Transformer trims objects as a streamed list arrives, so that the whole of it
// is never in memory.
func (f *feed[T]) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return f.accept(item) }
}

func (f *feed[T]) accept(item any) (trimmed[T], error) {
	switch item := item.(type) {
	case trimmed[T]:
		return item, nil
	case T:
		value := f.trim(item)
		return trimmed[T]{object: value, value: value}, nil
	}
	return trimmed[T]{}, fmt.Errorf("got a %T among %s", item, f.what)
}

func (t trimmed[T]) key() string { return cache.MetaObjectToName(t.value).String() }

func (f *feed[T]) Add(item any) error { return f.Update(item) }

func (f *feed[T]) Update(item any) error {
	t, err := f.accept(item)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !reflect.DeepEqual(f.objects[t.key()], t.value) {
		f.objects[t.key()] = t.value
		f.changed()
	}
	return nil
}

func (f *feed[T]) Delete(item any) error {
	t, err := f.accept(item)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.objects, t.key())
	f.changed()
	return nil
}

func (f *feed[T]) Replace(items []any, _ string) error {
	objects := make(map[string]T, len(items))
	for _, item := range items {
		t, err := f.accept(item)
		if err != nil {
			return err
		}
		objects[t.key()] = t.value
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.objects, f.listing, f.liveAt, f.failure = objects, false, f.env.Clock.Now(), ""
	f.changed()
	return nil
}

func (f *feed[T]) Resync() error { return nil }

func (f *feed[T]) changed() {
	f.sorted = nil
	f.version++
	f.dirty.send()
}
