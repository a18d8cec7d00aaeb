// Package parallel provides concurrency-safe memoization and a parallel map with bounded concurrency.
package parallel

import (
	"cmp"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A Memo computes each key's value once, even for concurrent callers. The zero Memo is ready for use.
type Memo[K comparable, V any] struct{ entries sync.Map }

// TryGet returns the value and error for key. It calls computeValue only on the first lookup of key.
func (m *Memo[K, V]) TryGet(key K, computeValue func() (V, error)) (V, error) {
	entry, found := m.entries.Load(key)
	if !found {
		entry, _ = m.entries.LoadOrStore(key, sync.OnceValues(computeValue))
	}
	return entry.(func() (V, error))()
}

// Get is TryGet for a computation that cannot fail.
func (m *Memo[K, V]) Get(key K, computeValue func() V) V {
	value, _ := m.TryGet(key, func() (V, error) { return computeValue(), nil })
	return value
}

// Delete removes the entry for key, so that the next lookup recomputes it.
func (m *Memo[K, V]) Delete(key K) { m.entries.Delete(key) }

// Clear removes all entries.
func (m *Memo[K, V]) Clear() { m.entries.Clear() }

// TryMap calls convertItem for all items, with bounded concurrency. It returns the error with the lowest item index.
func TryMap[T, R any](items []T, convertItem func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	errs := make([]error, len(items))
	var group errgroup.Group
	// Many calls block on a child process, so even a host with few CPUs uses 8 goroutines.
	group.SetLimit(max(8, runtime.GOMAXPROCS(0)))
	for i, item := range items {
		group.Go(func() error {
			results[i], errs[i] = convertItem(item)
			return nil
		})
	}
	_ = group.Wait()
	return results, cmp.Or(errs...)
}

// Map is TryMap for a conversion that cannot fail.
func Map[T, R any](items []T, convertItem func(T) R) []R {
	results, _ := TryMap(items, func(item T) (R, error) { return convertItem(item), nil })
	return results
}

// ForEach is TryMap for a function that returns only an error.
func ForEach[T any](items []T, processItem func(T) error) error {
	_, err := TryMap(items, func(item T) (struct{}, error) { return struct{}{}, processItem(item) })
	return err
}
