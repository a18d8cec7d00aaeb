package gputest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/compare/values"
)

// A Tolerance bounds the difference between a value and that of the reference target. The two agree if
//
//	|got - want| <= Abs + Rel*|want|
//
// or if they are at most ULP representable values of their type apart. The zero Tolerance requires equal values.
type Tolerance struct {
	Rel, Abs float64
	ULP      int
	// MaxMismatchRate is the fraction of the values, less than 1, that may exceed the other bounds by any finite
	// amount. A mismatch that involves a NaN or an infinity always fails.
	MaxMismatchRate float64
}

// DefaultTolerance returns a tolerance for a few rounding errors in type N. Rel and Abs are the defaults of PyTorch's
// torch.testing.assert_close.
//
//	float64, complex128            {Rel: 1e-7, Abs: 1e-7}
//	float32, complex64             {Rel: 1.3e-6, Abs: 1e-5}
//	float16                        {Rel: 1e-3, Abs: 1e-5}
//	bfloat16                       {Rel: 1.6e-2, Abs: 1e-5}
//	other 8-bit and 16-bit floats  {ULP: 1}
//	integers                       {}
func DefaultTolerance[N Number]() Tolerance { return Tolerance(values.DefaultTolerance[N]()) }

// A Number is any of Go's integer, floating-point and complex types, or a type that is defined from one.
type Number = values.Number

// Agree has gpurun compare numbers with those that the same test records under the same name on the reference target,
// which is cpu unless the config names another. A mismatch fails the test on the target that differs. The comparison
// happens after the test has ended, so Agree itself always returns. Under plain go test it only logs that it compared
// nothing.
//
// An integer type that holds the bits of an 8-bit or 16-bit float is decoded by its method Float32, ToFloat32, Float64
// or ToFloat64, which is called once for every bit pattern. Any other defined integer type is compared as an integer,
// and fails the test if tolerance.Rel is set.
//
// A NaN agrees only with a NaN, an infinity only with the same infinity, and the two zeros are equal. numbers is copied
// before Agree returns, and may be up to 2 GiB in size.
func Agree[N Number](t testing.TB, name string, numbers []N, tolerance Tolerance) {
	t.Helper()
	uniqueName := makeUniqueName(t, name)
	if os.Getenv(values.DirectoryVariable) == "" {
		if uniqueName == name {
			t.Logf("gputest.Agree: %s: compared nothing; only a gpurun test run compares values between targets", name)
		}
		return
	}
	if err := recordNumbers(t.Name(), uniqueName, numbers, values.Tolerance(tolerance)); err != nil {
		t.Errorf("gputest.Agree: %s: %v", name, err)
	}
}

var openRecorder = sync.OnceValues(func() (*values.Recorder, error) {
	return values.NewRecorder(os.Getenv(values.DirectoryVariable))
})

func recordNumbers[N Number](testName, setName string, numbers []N, tolerance values.Tolerance) error {
	if err := values.ValidateTolerance[N](tolerance); err != nil {
		return err
	}
	set, data := values.NewSet(numbers)
	set.Name, set.Tolerance, set.CallSite = setName, tolerance, findCallSite()
	if set.SizeBytes() > values.MaxSetBytes {
		return fmt.Errorf("%d values of type %s are over the limit of %s for one call; split or sample them",
			set.Count, set.Type, bytesize.Format(values.MaxSetBytes))
	}
	recorder, err := openRecorder()
	if err == nil {
		err = recorder.Record(testName, set, data)
	}
	if err != nil {
		return fmt.Errorf("cannot write the values to gpurun's cache directory: %w", err)
	}
	return nil
}

type setKey struct{ testName, setName string }

// nameUsage counts the calls of Agree with each name in the running tests.
var nameUsage = struct {
	sync.Mutex
	counts map[setKey]int
}{counts: map[setKey]int{}}

// makeUniqueName appends a sequence number to a name that t has used before, as t.Run does.
func makeUniqueName(t testing.TB, name string) string {
	key := setKey{testName: t.Name(), setName: name}
	nameUsage.Lock()
	defer nameUsage.Unlock()
	previousCount := nameUsage.counts[key]
	nameUsage.counts[key]++
	if previousCount > 0 {
		return fmt.Sprintf("%s#%02d", name, previousCount)
	}
	t.Cleanup(func() {
		nameUsage.Lock()
		defer nameUsage.Unlock()
		delete(nameUsage.counts, key)
	})
	return name
}

// findCallSite returns the file and line of the innermost stack frame in a _test.go file, or "". Helper functions
// between that frame and Agree may be in any file.
func findCallSite() string {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for hasMore := true; hasMore; {
		var frame runtime.Frame
		frame, hasMore = frames.Next()
		if strings.HasSuffix(frame.File, "_test.go") {
			return fmt.Sprint(filepath.Base(frame.File), ":", frame.Line)
		}
	}
	return ""
}
