package gputest

import (
	"slices"
	"sync"
	"testing"
)

// A Fixture caches expensive reference data for the tests of a process. It is safe under t.Parallel. Tests must not
// modify the values.
type Fixture[K comparable, V any] struct {
	maxIdleCount int
	buildValue   func(K) (V, error)

	mu       sync.Mutex
	entries  map[K]*fixtureEntry[V]
	idleKeys []K // the keys that no test is using, least recently used first
}

type fixtureEntry[V any] struct {
	getValue       func() (V, error)
	referenceCount int
}

// NewFixture returns a fixture that calls buildValue once for each key. In addition to the values that tests are using,
// it retains up to maxIdleCount of the most recently used ones.
func NewFixture[K comparable, V any](maxIdleCount int, buildValue func(key K) (V, error)) *Fixture[K, V] {
	return &Fixture[K, V]{maxIdleCount: max(0, maxIdleCount), buildValue: buildValue, entries: map[K]*fixtureEntry[V]{}}
}

// Get returns the value for key, and fails the test if it cannot be built.
func (f *Fixture[K, V]) Get(t testing.TB, key K) V {
	t.Helper()
	entry := f.acquire(key)
	t.Cleanup(func() { f.release(key, entry) })
	value, err := entry.getValue()
	if err != nil {
		t.Fatalf("building the fixture for %v: %v", key, err)
	}
	return value
}

func (f *Fixture[K, V]) acquire(key K) *fixtureEntry[V] {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.entries[key] == nil {
		f.entries[key] = &fixtureEntry[V]{getValue: sync.OnceValues(func() (V, error) { return f.buildValue(key) })}
	}
	f.entries[key].referenceCount++
	f.idleKeys = slices.DeleteFunc(f.idleKeys, func(idleKey K) bool { return idleKey == key })
	return f.entries[key]
}

func (f *Fixture[K, V]) release(key K, entry *fixtureEntry[V]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	entry.referenceCount--
	if entry.referenceCount == 0 {
		f.idleKeys = append(f.idleKeys, key)
	}
	for len(f.idleKeys) > f.maxIdleCount {
		delete(f.entries, f.idleKeys[0])
		f.idleKeys = f.idleKeys[1:]
	}
}
