package values

import (
	"fmt"
	"math"
	"math/big"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// recordSets writes got and want with recorder and reads back their entries, as a test process and gpurun would.
func recordSets[T Number](t testing.TB, recorder *Recorder, tolerance Tolerance, got, want []T) (Set, [2]Location) {
	t.Helper()
	if err := recorder.indexFile.Truncate(0); err != nil {
		t.Fatal(err)
	}
	for _, numbers := range [][]T{got, want} {
		set, data := NewSet(numbers)
		set.Tolerance = tolerance
		if err := recorder.Record("Test", set, data); err != nil {
			t.Fatal(err)
		}
	}
	entries, err := ReadEntries(filepath.Dir(recorder.indexFile.Name()))
	if err != nil || len(entries) != 2 {
		t.Fatal(entries, err)
	}
	return entries[0].Set, [2]Location{entries[0].Location, entries[1].Location}
}

func newTestRecorder(t testing.TB) *Recorder {
	t.Helper()
	recorder, err := NewRecorder(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = recorder.indexFile.Close()
		_ = recorder.dataFile.Close()
	})
	return recorder
}

func compareSlices[T Number](t testing.TB, recorder *Recorder, tolerance Tolerance, got, want []T) Comparison {
	t.Helper()
	set, locations := recordSets(t, recorder, tolerance, got, want)
	var comparer Comparer
	defer comparer.Close()
	comparison, err := comparer.Compare(set, locations[0], locations[1])
	if err != nil {
		t.Fatal(err)
	}
	return comparison
}

// A pairDifference is the difference between two values, as the manual defines it.
type pairDifference struct {
	isEqual, isNonFinite             bool
	distance, magnitude, ulpDistance float64
	// quarterDistance and quarterMagnitude are finite even if distance or magnitude overflows.
	quarterDistance, quarterMagnitude float64
}

// compareNaively is an unoptimized implementation of the manual's formula.
func compareNaively[T Number](
	tolerance Tolerance, got, want []T, diffPair func(got, want T) pairDifference,
) Comparison {
	c := Comparison{IsAllNaN: len(got) > 0}
	var worstRatio, worstDistance float64
	for i := range got {
		difference := diffPair(got[i], want[i])
		c.IsAllNaN = c.IsAllNaN && difference.isEqual && strings.Contains(fmt.Sprint(want[i]), "NaN")
		if difference.isEqual {
			continue
		}
		toleranceRatio, distance := math.Inf(1), math.Inf(1)
		if difference.isNonFinite {
			c.MismatchCount++
			c.NonFiniteCount++
		} else {
			distance = math.Min(difference.distance, math.MaxFloat64)
			scaledDistance, magnitude, absBound := difference.distance, difference.magnitude, tolerance.Abs
			if math.IsInf(scaledDistance, 0) || math.IsInf(magnitude, 0) {
				scaledDistance, magnitude = difference.quarterDistance, difference.quarterMagnitude
				absBound /= 4
			}
			maxDistance := absBound + float64(tolerance.Rel*magnitude)
			isWithinTolerance := scaledDistance <= maxDistance || difference.ulpDistance <= float64(tolerance.ULP)
			if !isWithinTolerance {
				c.MismatchCount++
			}
			toleranceRatio = math.Min(scaledDistance/maxDistance, difference.ulpDistance/float64(tolerance.ULP))
			c.MaxAbsError = math.Max(c.MaxAbsError, distance)
			if magnitude == 0 {
				c.ZeroReferenceCount++
			} else {
				relError := min(scaledDistance/magnitude, math.MaxFloat64)
				c.MaxRelError = max(c.MaxRelError, relError, math.SmallestNonzeroFloat64)
			}
		}
		if toleranceRatio > worstRatio || toleranceRatio == worstRatio && distance > worstDistance {
			worstRatio, worstDistance = toleranceRatio, distance
			c.WorstIndex, c.ActualValue, c.ReferenceValue = int64(i), fmt.Sprint(got[i]), fmt.Sprint(want[i])
		}
	}
	if c.MismatchCount == 0 {
		c.ToleranceRatio = &worstRatio
	} else if rate := float64(c.MismatchCount) / float64(len(got)); c.NonFiniteCount == 0 &&
		rate <= tolerance.MaxMismatchRate {
		c.ToleranceRatio = new(rate / tolerance.MaxMismatchRate)
	}
	return c
}

func diffIntegers[T integer](got, want T) pairDifference {
	a, _ := new(big.Int).SetString(fmt.Sprint(got), 10)
	b, _ := new(big.Int).SetString(fmt.Sprint(want), 10)
	distance, _ := a.Abs(a.Sub(a, b)).Float64()
	return pairDifference{
		isEqual: got == want, distance: distance, magnitude: math.Abs(float64(want)), ulpDistance: distance,
	}
}

// computeNaiveULPDistance adds the ordinals of |a| and |b| if the signs differ, and otherwise subtracts them.
func computeNaiveULPDistance[T float](a, b T) float64 {
	computeOrdinal := func(f T) uint64 {
		if len(viewAsBytes([]T{f})) == 4 {
			return uint64(math.Float32bits(float32(math.Abs(float64(f)))))
		}
		return math.Float64bits(math.Abs(float64(f)))
	}
	if (a < 0) != (b < 0) {
		return float64(computeOrdinal(a) + computeOrdinal(b))
	}
	return float64(max(computeOrdinal(a), computeOrdinal(b)) - min(computeOrdinal(a), computeOrdinal(b)))
}

func diffFloats[T float](got, want T) pairDifference {
	gotFloat, wantFloat := float64(got), float64(want)
	return pairDifference{
		isEqual: gotFloat == wantFloat || math.IsNaN(gotFloat) && math.IsNaN(wantFloat),
		isNonFinite: math.IsNaN(gotFloat) || math.IsNaN(wantFloat) ||
			math.IsInf(gotFloat, 0) || math.IsInf(wantFloat, 0),
		distance:    math.Abs(gotFloat - wantFloat),
		magnitude:   math.Abs(wantFloat),
		ulpDistance: computeNaiveULPDistance(got, want),

		quarterDistance: math.Abs(gotFloat/4 - wantFloat/4), quarterMagnitude: math.Abs(wantFloat / 4),
	}
}

func diffComplex[T complexNumber, Part float](got, want T) pairDifference {
	gotComplex, wantComplex := complex128(got), complex128(want)
	realDifference := diffFloats(Part(real(gotComplex)), Part(real(wantComplex)))
	imagDifference := diffFloats(Part(imag(gotComplex)), Part(imag(wantComplex)))
	return pairDifference{
		isEqual:     gotComplex == wantComplex || isNaN(gotComplex) && isNaN(wantComplex),
		isNonFinite: realDifference.isNonFinite || imagDifference.isNonFinite,
		distance:    cmplx.Abs(gotComplex - wantComplex),
		magnitude:   cmplx.Abs(wantComplex),
		ulpDistance: max(realDifference.ulpDistance, imagDifference.ulpDistance),

		quarterDistance:  math.Hypot(realDifference.quarterDistance, imagDifference.quarterDistance),
		quarterMagnitude: math.Hypot(realDifference.quarterMagnitude, imagDifference.quarterMagnitude),
	}
}

func chooseRandom[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

// newFloatPairGenerator returns a generator of pairs with a randomly chosen rate of special values, which may be zero.
func newFloatPairGenerator[T float](random *rand.Rand) func() (got, want T) {
	specialValuePeriod := chooseRandom(random, 3, 100, math.MaxInt)
	noise := chooseRandom(random, 0, 1e-15, 2e-7, 1e-4, 1)
	scale := chooseRandom(random, 1, 1, 1e-42, 1e-320, 1e30, 1e307)
	generateValue := func(normalValue float64) T {
		if random.IntN(specialValuePeriod) > 0 {
			return T(normalValue)
		}
		return T(chooseRandom(random, 0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat32,
			-math.MaxFloat64, math.MaxFloat64, math.SmallestNonzeroFloat32, -math.SmallestNonzeroFloat64))
	}
	return func() (T, T) {
		want := generateValue(scale * random.NormFloat64())
		return generateValue(float64(want) * (1 + noise*random.NormFloat64())), want
	}
}

func newIntegerPairGenerator[T integer](random *rand.Rand) func() (got, want T) {
	maxDifference := chooseRandom[uint64](random, 1, 2, 5, math.MaxUint64)
	return func() (T, T) {
		want := T(chooseRandom(random, 0, 1<<63, math.MaxUint64, random.Uint64(), random.Uint64N(100)))
		return want + T(random.Uint64N(maxDifference)), want
	}
}

func newComplexPairGenerator[T complexNumber, Part float](random *rand.Rand) func() (got, want T) {
	generateParts := newFloatPairGenerator[Part](random)
	return func() (T, T) {
		gotReal, wantReal := generateParts()
		gotImag, wantImag := generateParts()
		return T(complex(float64(gotReal), float64(gotImag))), T(complex(float64(wantReal), float64(wantImag)))
	}
}

func formatComparison(c Comparison) string {
	ratioText := "none"
	if c.ToleranceRatio != nil {
		ratioText = fmt.Sprint(*c.ToleranceRatio)
	}
	c.ToleranceRatio = nil
	return fmt.Sprintf("%+v, tolerance ratio %s", c, ratioText)
}

func checkAgainstNaive[T Number](
	t *testing.T, newGenerator func(*rand.Rand) func() (T, T), diffPair func(got, want T) pairDifference,
) {
	t.Run(fmt.Sprintf("%T", T(0)), func(t *testing.T) {
		t.Parallel()
		recorder := newTestRecorder(t)
		inexactMatchCount := 0
		const seedCount = 1500
		for seed := range uint64(seedCount) {
			random := rand.New(rand.NewPCG(seed, 0))
			tolerance := Tolerance{
				Rel: chooseRandom(random, 0, 0, 1e-6, 1e-3, 2), Abs: chooseRandom(random, 0, 0, 1e-40, 1e-4, 3),
				ULP:             chooseRandom(random, 0, 0, 1, 4, 100000, math.MaxInt32),
				MaxMismatchRate: chooseRandom(random, 0, 0, 0.1, 0.5),
			}
			valueCount := chooseRandom(random, 0, 1, 2, 30, 300)
			if seed%250 == 0 {
				valueCount += 5 * chunkBytes / 2 / len(viewAsBytes([]T{0}))
			}
			generatePair := newGenerator(random)
			got, want := make([]T, valueCount), make([]T, valueCount)
			for i := range got {
				got[i], want[i] = generatePair()
			}
			comparison := compareSlices(t, recorder, tolerance, got, want)
			wantText := formatComparison(compareNaively(tolerance, got, want, diffPair))
			if gotText := formatComparison(comparison); gotText != wantText {
				t.Fatalf("seed %d, %v:\n got %s\nwant %s", seed, tolerance, gotText, wantText)
			}
			if comparison.MismatchCount == 0 && comparison.MaxAbsError > 0 {
				inexactMatchCount++
			}
		}
		if inexactMatchCount < seedCount/20 {
			t.Errorf("only %d unequal sets were within tolerance", inexactMatchCount)
		}
	})
}

func TestCompareMatchesNaiveImplementation(t *testing.T) {
	checkAgainstNaive(t, newFloatPairGenerator[float32], diffFloats[float32])
	checkAgainstNaive(t, newFloatPairGenerator[float64], diffFloats[float64])
	checkAgainstNaive(t, newComplexPairGenerator[complex64, float32], diffComplex[complex64, float32])
	checkAgainstNaive(t, newComplexPairGenerator[complex128, float64], diffComplex[complex128, float64])
	checkAgainstNaive(t, newIntegerPairGenerator[int8], diffIntegers[int8])
	checkAgainstNaive(t, newIntegerPairGenerator[uint16], diffIntegers[uint16])
	checkAgainstNaive(t, newIntegerPairGenerator[int32], diffIntegers[int32])
	checkAgainstNaive(t, newIntegerPairGenerator[int], diffIntegers[int])
	checkAgainstNaive(t, newIntegerPairGenerator[uintptr], diffIntegers[uintptr])
}

func TestCompareHandlesDocumentedSpecialValues(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	largeTolerance := Tolerance{Rel: 1e300, Abs: 1e300, ULP: math.MaxInt}
	recorder := newTestRecorder(t)
	for _, c := range []struct {
		got, want         float64
		tolerance         Tolerance
		isWithinTolerance bool
	}{
		{0, math.Copysign(0, -1), Tolerance{}, true},
		{nan, -nan, Tolerance{}, true},
		{inf, inf, Tolerance{}, true},
		{inf, -inf, largeTolerance, false},
		{math.MaxFloat64, inf, largeTolerance, false},
		{nan, 1, largeTolerance, false},
		{1, nan, largeTolerance, false},
		{3, 2, Tolerance{Rel: 0.5}, true},
		{2, 1, Tolerance{Rel: 0.5}, false},
		{2, 1, Tolerance{Rel: 0.5, Abs: 0.5}, true},
		{-math.MaxFloat64, math.MaxFloat64, Tolerance{Rel: 1.5}, false},
		{-math.MaxFloat64, math.MaxFloat64, Tolerance{Abs: math.MaxFloat64}, false},
		{-math.MaxFloat64, math.MaxFloat64, Tolerance{Rel: 2}, true},
		{1e-300, 0, Tolerance{Rel: 0.5}, false},
		{math.SmallestNonzeroFloat64, -math.SmallestNonzeroFloat64, Tolerance{ULP: 2}, true},
		{math.SmallestNonzeroFloat64, -math.SmallestNonzeroFloat64, Tolerance{ULP: 1}, false},
	} {
		comparison := compareSlices(t, recorder, c.tolerance, []float64{c.got}, []float64{c.want})
		if (comparison.MismatchCount == 0) != c.isWithinTolerance {
			t.Errorf("%+v: got %s", c, formatComparison(comparison))
		}
	}
}

func TestCompareAllowsOnlyFiniteOutliersUpToRate(t *testing.T) {
	recorder := newTestRecorder(t)
	for _, c := range []struct {
		outlierCount      int
		outlier           float64
		isWithinTolerance bool
	}{{29, 1e300, true}, {30, 1, false}, {1, math.NaN(), false}, {1, math.Inf(1), false}} {
		actualValues := make([]float64, 100)
		copy(actualValues, slices.Repeat([]float64{c.outlier}, c.outlierCount))
		// In floating-point arithmetic, 0.29*100 is less than 29.
		comparison := compareSlices(t, recorder, Tolerance{MaxMismatchRate: 0.29}, actualValues, make([]float64, 100))
		if comparison.IsWithinTolerance() != c.isWithinTolerance || comparison.MismatchCount != int64(c.outlierCount) {
			t.Errorf("%+v: got %s", c, formatComparison(comparison))
		}
	}
}

func TestCompareDetectsAllNaNAcrossChunks(t *testing.T) {
	recorder := newTestRecorder(t)
	numbers := slices.Repeat([]float64{math.NaN()}, 2*minBytesPerGoroutine/8)
	if !compareSlices(t, recorder, Tolerance{}, numbers, numbers).IsAllNaN {
		t.Error("IsAllNaN is false for a set of NaNs")
	}
	for _, index := range []int{0, len(numbers) - 1} {
		mixedNumbers := slices.Clone(numbers)
		mixedNumbers[index] = 0
		if compareSlices(t, recorder, Tolerance{}, mixedNumbers, mixedNumbers).IsAllNaN {
			t.Errorf("IsAllNaN is true with a number at index %d", index)
		}
	}
}

func TestFormatMaxErrorsHandlesZeroReferenceAndOverflow(t *testing.T) {
	recorder := newTestRecorder(t)
	for expected, sets := range map[string][2][]float64{
		"1 absolute, 0.25 relative":                                       {{5, 0}, {4, 0}},
		"3 absolute, against a reference of 0":                            {{4, 3}, {4, 0}},
		"3 absolute, 0.25 relative, excluding 1 against a reference of 0": {{5, 3}, {4, 0}},
		"over 1.79e+308 absolute, 2 relative":                             {{1e308}, {-1e308}},
		"1e+300 absolute, over 1.79e+308 relative":                        {{1e300}, {1e-300}},
	} {
		if actual := compareSlices(t, recorder, Tolerance{}, sets[0], sets[1]).FormatMaxErrors(); actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}

func TestCompareBoundsMemoryForLargeSet(t *testing.T) {
	want := slices.Repeat([]float32{1}, 4*minBytesPerGoroutine)
	got := slices.Clone(want)
	lastIndex := len(got) - 1
	got[3], got[lastIndex/2+1], got[lastIndex] = 2, 5, 5
	set, locations := recordSets(t, newTestRecorder(t), Tolerance{}, got, want)
	var statsBefore, statsAfter runtime.MemStats
	runtime.ReadMemStats(&statsBefore)
	var comparer Comparer
	defer comparer.Close()
	comparison, err := comparer.Compare(set, locations[0], locations[1])
	runtime.ReadMemStats(&statsAfter)
	if err != nil || comparison.MismatchCount != 3 || comparison.WorstIndex != int64(lastIndex/2+1) ||
		comparison.ActualValue != "5" {
		t.Error(formatComparison(comparison), err)
	}
	if allocatedBytes := statsAfter.TotalAlloc - statsBefore.TotalAlloc; allocatedBytes > 4<<20 {
		t.Errorf("%d bytes were allocated", allocatedBytes)
	}
}

func TestCompareRejectsTruncatedFile(t *testing.T) {
	set, locations := recordSets(t, newTestRecorder(t), Tolerance{}, []int{1, 2}, []int{1, 0})
	if err := os.Truncate(locations[1].File, locations[1].Offset+int64(set.ElementBytes)); err != nil {
		t.Fatal(err)
	}
	var comparer Comparer
	defer comparer.Close()
	if comparison, err := comparer.Compare(set, locations[0], locations[1]); err == nil {
		t.Error(formatComparison(comparison))
	}
}

func TestRecordDeduplicatesEqualSets(t *testing.T) {
	_, locations := recordSets(t, newTestRecorder(t), Tolerance{}, []int{1, 2}, []int{1, 2})
	if locations[0] != locations[1] {
		t.Error(locations)
	}
}

func BenchmarkCompare(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	got, want := make([]float32, 20_000_000), make([]float32, 20_000_000)
	for i := range got {
		want[i] = float32(random.NormFloat64())
		got[i] = want[i] * float32(1+1e-7*random.NormFloat64())
	}
	recorder := newTestRecorder(b)
	for _, tolerance := range []Tolerance{{Rel: 1e-3}, {Rel: 1e-3, Abs: 1e-6}, {ULP: 16}, {Abs: 1e-9, ULP: 16}, {}} {
		set, locations := recordSets(b, recorder, tolerance, got, want)
		b.Run(tolerance.String(), func(b *testing.B) {
			var comparer Comparer
			defer comparer.Close()
			b.SetBytes(2 * set.SizeBytes())
			for b.Loop() {
				if _, err := comparer.Compare(set, locations[0], locations[1]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
