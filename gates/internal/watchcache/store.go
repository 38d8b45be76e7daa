package watchcache

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// These methods make a Cache the store of a reflector.

// trimmed marks an object that has been through trim, which must not run twice.
type trimmed[T object] struct {
	object
	value T
}

// Transformer trims objects as a streamed list arrives, so that the whole of it
// is never in memory.
func (c *Cache[T]) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return c.accept(item) }
}

func (c *Cache[T]) accept(item any) (trimmed[T], error) {
	switch item := item.(type) {
	case trimmed[T]:
		return item, nil
	case T:
		value := c.trim(item)
		return trimmed[T]{object: value, value: value}, nil
	}
	return trimmed[T]{}, fmt.Errorf("got a %T among %s", item, c.what)
}

func (t trimmed[T]) key() string { return cache.MetaObjectToName(t.value).String() }

// Subscribe calls handler with each object now, and with each version from now on. Nil stands for "did not exist".
func (c *Cache[T]) Subscribe(handler func(old, current T)) {
	c.events.Lock()
	defer c.events.Unlock()
	var none T
	for _, current := range c.objects {
		handler(none, current)
	}
	c.handlers = append(c.handlers, handler)
}

func (c *Cache[T]) tell(old, current T) {
	for _, handler := range c.handlers {
		handler(old, current)
	}
}

// Add is the reflector's.
func (c *Cache[T]) Add(item any) error { return c.Update(item) }

// Update takes a new resource version alone, as a heartbeat leaves, for no change.
func (c *Cache[T]) Update(item any) error {
	t, err := c.accept(item)
	if err != nil {
		return err
	}
	c.events.Lock()
	defer c.events.Unlock()
	old, existed := c.objects[t.key()]
	same := existed && differsOnlyInVersion(old, t.value)
	c.tell(old, t.value)
	c.change(!same, func() { c.objects[t.key()] = t.value })
	return nil
}

// differsOnlyInVersion writes to fresh, which nobody else has seen yet.
func differsOnlyInVersion[T object](old, fresh T) bool {
	defer fresh.SetResourceVersion(fresh.GetResourceVersion())
	fresh.SetResourceVersion(old.GetResourceVersion())
	return reflect.DeepEqual(old, fresh)
}

// Delete is the reflector's.
func (c *Cache[T]) Delete(item any) error {
	t, err := c.accept(item)
	if err != nil {
		return err
	}
	c.events.Lock()
	defer c.events.Unlock()
	if old, existed := c.objects[t.key()]; existed {
		var none T
		c.tell(old, none)
		c.change(true, func() { delete(c.objects, t.key()) })
	}
	return nil
}

// Replace is the reflector's.
func (c *Cache[T]) Replace(items []any, _ string) error {
	objects := make(map[string]T, len(items))
	for _, item := range items {
		t, err := c.accept(item)
		if err != nil {
			return err
		}
		objects[t.key()] = t.value
	}
	c.events.Lock()
	defer c.events.Unlock()
	for key := range sets.KeySet(c.objects).Union(sets.KeySet(objects)) {
		c.tell(c.objects[key], objects[key])
	}
	c.change(true, func() { c.objects, c.listing, c.liveAt, c.failure = objects, false, c.Clock.Now(), "" })
	return nil
}

// Resync is the reflector's.
func (c *Cache[T]) Resync() error { return nil }

func (c *Cache[T]) change(matters bool, write func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	write()
	c.sorted = nil
	if matters {
		c.version++
		c.Changed.Send()
	}
}
