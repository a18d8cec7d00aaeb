package build

import (
	"context"

	"github.com/gpurun/gpurun/internal/pipeline/plan"
)

// A CachingSupplier is a Supplier for running the same builds several times. It builds once, and sends the same results
// on later calls.
type CachingSupplier struct {
	Supplier
	results map[*plan.Build]Result
}

// Supply implements Supplier.
func (r *CachingSupplier) Supply(ctx context.Context, builds []*plan.Build, results chan<- Result) {
	if r.results == nil {
		r.results = map[*plan.Build]Result{}
	}
	var newBuilds []*plan.Build
	for _, build := range builds {
		if result, found := r.results[build]; found {
			results <- result
		} else {
			newBuilds = append(newBuilds, build)
		}
	}
	if len(newBuilds) == 0 {
		return
	}
	newResults := make(chan Result, len(newBuilds))
	go func() {
		defer close(newResults)
		r.Supplier.Supply(ctx, newBuilds, newResults)
	}()
	for result := range newResults {
		r.results[result.Build] = result
		results <- result
	}
}
