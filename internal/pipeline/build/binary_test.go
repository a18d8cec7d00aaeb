package build

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/store/cache"
)

func TestCacheKeyDependsOnlyOnRelevantInputs(t *testing.T) {
	moveCheckout := func(b *plan.Build) { b.Package.Dir = "/other" }
	for name, c := range map[string]struct {
		goFlags   []string
		modify    func(*plan.Build)
		wantEqual bool
	}{
		"build tags":    {modify: func(b *plan.Build) { b.Target.Tags = []string{"cuda"} }},
		"native inputs": {modify: func(b *plan.Build) { addNativeInputs(b, "1") }},
		"GOARCH":        {modify: func(b *plan.Build) { b.Target.GoSettings["GOARCH"] = "arm64" }},
		"GOCACHE":       {modify: func(b *plan.Build) { b.Target.GoSettings["GOCACHE"] = "/other" }, wantEqual: true},

		"checkout directory":                 {modify: moveCheckout},
		"checkout directory under -trimpath": {goFlags: []string{"-trimpath"}, modify: moveCheckout, wantEqual: true},
	} {
		t.Run(name, func(t *testing.T) {
			build := newBuild(t, "m/a", c.goFlags...)
			originalKey := computeCacheKey(build)
			c.modify(build)
			if isEqual := computeCacheKey(build) == originalKey; isEqual != c.wantEqual {
				t.Errorf("keys equal = %t, want %t", isEqual, c.wantEqual)
			}
		})
	}
}

func TestCachedBinaryIsReadyOnlyAfterValidation(t *testing.T) {
	store := cache.Cache{Dir: t.TempDir()}
	openBinaryCache := func() *cache.BinaryCache {
		binaryCache, err := store.OpenBinaryCache()
		requireNoError(t, err)
		return binaryCache
	}
	newBinary := func() *binary {
		return &binary{build: newBuild(t, "m/a"), cacheKey: "key", path: filepath.Join(t.TempDir(), "a.test")}
	}

	linkedBinary := newBinary()
	requireNoError(t, os.WriteFile(linkedBinary.path, []byte("binary"), 0o700))
	builder := &Builder{options: Options{BinaryCache: openBinaryCache()}, binaries: []*binary{linkedBinary}}
	if !linkedBinary.checkReady(false) || !builder.Close() {
		t.Fatal("a newly linked binary is not ready, or was not cached")
	}

	cachedBinary := newBinary()
	cachedBinary.restoreFromCache(openBinaryCache())
	if cachedBinary.checkReady(false) {
		t.Error("the cached binary is ready before go has updated its modification time")
	}
	requireNoError(t, os.Chtimes(cachedBinary.path, time.Now(), time.Now()))
	if !cachedBinary.checkReady(false) || cachedBinary.wasLinked || !cachedBinary.isCacheable() {
		t.Errorf("validated binary = %+v, want ready, cacheable and not linked", cachedBinary)
	}
	cachedBinary.isStale = true
	if cachedBinary.isCacheable() {
		t.Error("a stale binary is cacheable")
	}
}
