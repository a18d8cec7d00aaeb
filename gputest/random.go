package gputest

import (
	"hash/fnv"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/gpurun/gpurun/internal/testenv"
)

// Seed returns the run's seed, which gpurun --seed sets. Under plain go test
// it is GPURUN_SEED, or 0.
func Seed() uint64 {
	seed, _ := strconv.ParseUint(os.Getenv(testenv.SeedVariable), 10, 64)
	return seed
}

// Rand returns a generator that depends only on Seed and t.Name, so a test gets the same data on every target,
// whichever other tests run.
func Rand(t testing.TB) *rand.Rand {
	nameHash := fnv.New64a()
	_, _ = nameHash.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(Seed(), nameHash.Sum64()))
}

// Floats returns count numbers, uniformly distributed between -1 and 1.
func Floats[F ~float32 | ~float64](random *rand.Rand, count int) []F {
	values := make([]F, count)
	for i := range values {
		values[i] = F(2*random.Float64() - 1)
	}
	return values
}
