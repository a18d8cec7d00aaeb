package values

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// These types have the conversion methods of the Go libraries, and decode by other algorithms than standardFormat's.
type (
	testBFloat16 uint16
	testFloat16  uint16
	testE5M2     uint8
	testE4M3FN   int8
	// testIrregular8 has no subnormal values, and has finite values whose bits are above those of infinity, like
	// zerfoo's Float8.
	testIrregular8 uint8
	// testFlushed16 is a float16 whose subnormal values are zero.
	testFlushed16 uint16
)

func (f testBFloat16) Float32() float32 { return math.Float32frombits(uint32(f) << 16) }

func (f testFloat16) ToFloat32() float32 {
	bits := uint32(f&0x8000)<<16 | uint32(f&0x7fff)<<13
	if f&0x7c00 == 0x7c00 {
		return math.Float32frombits(bits | 0x7f800000)
	}
	return math.Float32frombits(bits) * 0x1p112
}

func (f testE5M2) Float64() float64 { return float64((testFloat16(f) << 8).ToFloat32()) }

func (f *testE4M3FN) ToFloat64() float64 {
	if *f&0x7f == 0x7f {
		return math.NaN()
	}
	return float64(math.Float32frombits(uint32(uint8(*f)&0x80)<<24|uint32(*f&0x7f)<<20)) * 0x1p120
}

func (f testIrregular8) ToFloat32() float32 {
	sign := uint32(f&0x80) << 24
	switch f & 0x7f {
	case 0:
		return math.Float32frombits(sign)
	case 0x78:
		return math.Float32frombits(sign | 0x7f800000)
	case 0x7f:
		return float32(math.NaN())
	}
	return math.Float32frombits(sign | (uint32(f&0x7f)+120<<3)<<20)
}

func (f testFlushed16) Float32() float32 {
	if f&0x7c00 == 0 {
		return 0
	}
	return testFloat16(f).ToFloat32()
}

type testFloat interface{ ~int8 | ~uint8 | ~uint16 }

// checkEveryBitPattern records each bit pattern of T, and checks its value and its ULP distances against decode.
func checkEveryBitPattern[T testFloat](t *testing.T, namePrefix string, decode func(T) float32) {
	t.Run(fmt.Sprintf("%T", T(0)), func(t *testing.T) {
		t.Parallel()
		recorder := newTestRecorder(t)
		patterns := make([]T, 1<<(8*len(viewAsBytes([]T{0}))))
		for bits := range patterns {
			patterns[bits] = T(bits)
		}
		set, _ := recordSets(t, recorder, Tolerance{}, patterns, patterns)
		if !strings.HasPrefix(set.Type, namePrefix) || len(set.FloatTable) > 200 {
			t.Fatalf("Type is %q, and FloatTable has %d bytes", set.Type, len(set.FloatTable))
		}
		table := floatFormat{name: set.Type, encodedTable: set.FloatTable}.buildTable()
		for bits, pattern := range patterns {
			actual, expected := table[bits], decode(pattern)
			if actual != expected && (!isNaN(actual) || !isNaN(expected)) {
				t.Fatalf("%#x decodes to %v, expected %v", bits, actual, expected)
			}
		}

		// Pair each finite pattern with the next one in numeric order, which is equal or one ULP away.
		ascending := slices.DeleteFunc(slices.Clone(patterns), func(f T) bool { return !isFinite(float64(decode(f))) })
		slices.SortFunc(ascending, func(a, b T) int { return cmp.Compare(decode(a), decode(b)) })
		ordinals := map[T]int{}
		for i, pattern := range ascending[1:] {
			ordinals[pattern] = ordinals[ascending[i]]
			if decode(pattern) != decode(ascending[i]) {
				ordinals[pattern]++
			}
		}
		lastIndex := len(ascending) - 1
		stepCount := ordinals[ascending[lastIndex]]
		for ulp, expectedCount := range []int{stepCount, 0} {
			comparison := compareSlices(t, recorder, Tolerance{ULP: ulp}, ascending[1:], ascending[:lastIndex])
			if comparison.MismatchCount != int64(expectedCount) {
				t.Errorf("adjacent values with ULP %d: %s", ulp, formatComparison(comparison))
			}
		}

		diffPair := func(actual, reference T) pairDifference {
			difference := diffFloats(decode(actual), decode(reference))
			difference.ulpDistance = math.Abs(float64(ordinals[actual] - ordinals[reference]))
			return difference
		}
		for seed := range uint64(300) {
			random := rand.New(rand.NewPCG(seed, 0))
			tolerance := Tolerance{
				Rel: chooseRandom(random, 0, 1e-3, 0.2), Abs: chooseRandom(random, 0, 0, 1e-5, 3),
				ULP: chooseRandom(random, 0, 1, 4, stepCount),
			}
			referenceBits := chooseRandom(random, patterns, ascending)
			if seed >= 8 {
				referenceBits = referenceBits[random.IntN(len(referenceBits)-100):][:chooseRandom(random, 1, 100)]
			}
			actualBits := slices.Clone(referenceBits)
			maxOffset := chooseRandom(random, 1, 2, 5, len(patterns))
			for i := range actualBits {
				actualBits[i] += T(random.IntN(maxOffset))
			}
			expected := compareNaively(tolerance, actualBits, referenceBits, diffPair)
			expected.IsAllNaN = expected.MismatchCount == 0 &&
				!slices.ContainsFunc(referenceBits, func(f T) bool { return !isNaN(decode(f)) })
			if expected.ActualValue != "" {
				expected.ActualValue = fmt.Sprint(decode(actualBits[expected.WorstIndex]))
				expected.ReferenceValue = fmt.Sprint(decode(referenceBits[expected.WorstIndex]))
			}
			actualText := formatComparison(compareSlices(t, recorder, tolerance, actualBits, referenceBits))
			if expectedText := formatComparison(expected); actualText != expectedText {
				t.Fatalf("seed %d, %v:\n     got %s\nexpected %s", seed, tolerance, actualText, expectedText)
			}
		}
	})
}

func TestDecodingMatchesConversionMethodForEveryBitPattern(t *testing.T) {
	checkEveryBitPattern(t, "bfloat16", testBFloat16.Float32)
	checkEveryBitPattern(t, "float16", testFloat16.ToFloat32)
	checkEveryBitPattern(t, "float8_e5m2", func(f testE5M2) float32 { return float32(f.Float64()) })
	checkEveryBitPattern(t, "float8_e4m3fn", func(f testE4M3FN) float32 { return float32(f.ToFloat64()) })
	checkEveryBitPattern(t, "float8_", testIrregular8.ToFloat32)
	checkEveryBitPattern(t, "float16_", testFlushed16.Float32)
}

func TestSetWithCorruptFloatTableIsInvalid(t *testing.T) {
	validSet, _ := NewSet([]testIrregular8{1})
	otherSet, _ := NewSet([]testFlushed16{1})
	tables := []string{otherSet.FloatTable, "!", "_____w8A", validSet.FloatTable + "AQA"}
	for length := range len(validSet.FloatTable) {
		tables = append(tables, validSet.FloatTable[:length])
	}
	for _, table := range tables {
		set := validSet
		if set.FloatTable = table; set.IsValid() {
			t.Errorf("FloatTable %q is valid", table)
		}
	}
	if set := (Set{Type: "float16", ElementBytes: 1}); set.IsValid() {
		t.Errorf("%+v is valid", set)
	}
}

// These defined integer types are not floats.
type (
	testOpaque     uint16
	testFixedPoint int16
	testEnum       uint8
	testWide       uint32
)

func (f testFixedPoint) Float32() float32 { return float32(f) / 100 }
func (e testEnum) Float32() float32       { return []float32{1, 10, 100}[e] }
func (w testWide) Float32() float32       { return math.Float32frombits(uint32(w)) }

func checkElementType[T Number](t *testing.T, typeName string, defaultTolerance Tolerance, allowsRel bool) {
	t.Helper()
	if set, _ := NewSet([]T{}); !strings.HasPrefix(set.Type, typeName) {
		t.Errorf("%T: Type is %q, expected %q", T(0), set.Type, typeName)
	}
	if actual := DefaultTolerance[T](); actual != defaultTolerance {
		t.Errorf("%T: DefaultTolerance is %v, expected %v", T(0), actual, defaultTolerance)
	}
	if err := ValidateTolerance[T](Tolerance{Rel: 0.1}); (err == nil) != allowsRel {
		t.Errorf("%T: the error for Rel is %v", T(0), err)
	}
	if err := ValidateTolerance[T](Tolerance{Abs: 1, ULP: 1}); err != nil {
		t.Error(err)
	}
}

func TestElementTypeDeterminesTolerances(t *testing.T) {
	type definedFloat float32
	checkElementType[float64](t, "float64", Tolerance{Rel: 1e-7, Abs: 1e-7}, true)
	checkElementType[complex128](t, "complex128", Tolerance{Rel: 1e-7, Abs: 1e-7}, true)
	checkElementType[definedFloat](t, "float32", Tolerance{Rel: 1.3e-6, Abs: 1e-5}, true)
	checkElementType[complex64](t, "complex64", Tolerance{Rel: 1.3e-6, Abs: 1e-5}, true)
	checkElementType[testFloat16](t, "float16", Tolerance{Rel: 1e-3, Abs: 1e-5}, true)
	checkElementType[testBFloat16](t, "bfloat16", Tolerance{Rel: 1.6e-2, Abs: 1e-5}, true)
	checkElementType[testIrregular8](t, "float8_", Tolerance{ULP: 1}, true)
	checkElementType[uint16](t, "uint16", Tolerance{}, true)
	checkElementType[testOpaque](t, "uint16", Tolerance{}, false)
	checkElementType[testFixedPoint](t, "int16", Tolerance{}, false)
	checkElementType[testEnum](t, "uint8", Tolerance{}, false)
	checkElementType[testWide](t, "uint32", Tolerance{}, false)
}

func TestValidateToleranceRejectsInvalidRate(t *testing.T) {
	for _, rate := range []float64{-0.1, 1, math.NaN()} {
		if ValidateTolerance[float32](Tolerance{MaxMismatchRate: rate}) == nil {
			t.Errorf("MaxMismatchRate %v is valid", rate)
		}
	}
}

// BenchmarkCompareByType compares the same normally distributed numbers in each type. Half of the pairs differ by one
// ULP.
func BenchmarkCompareByType(b *testing.B) {
	benchmarkType(b, math.Float32frombits, math.Float32bits)
	benchmarkType(b, func(bits uint32) testBFloat16 { return testBFloat16(bits) },
		func(value float32) uint32 { return math.Float32bits(value) >> 16 })
	benchmarkType(b, func(bits uint32) testFloat16 { return testFloat16(bits) }, func(value float32) uint32 {
		bits := math.Float32bits(value * 0x1p-112)
		return bits>>16&0x8000 | bits>>13&0x7fff
	})
}

func benchmarkType[T Number](b *testing.B, convertBits func(uint32) T, encode func(float32) uint32) {
	const valueCount = 8 << 20
	random := rand.New(rand.NewPCG(1, 2))
	actualValues, referenceValues := make([]T, valueCount), make([]T, valueCount)
	for i := range valueCount {
		bits := encode(float32(random.NormFloat64()))
		actualValues[i], referenceValues[i] = convertBits(bits+random.Uint32N(2)), convertBits(bits)
	}
	recorder := newTestRecorder(b)
	for name, tolerance := range map[string]Tolerance{"default": DefaultTolerance[T](), "ulp": {ULP: 2}, "zero": {}} {
		set, locations := recordSets(b, recorder, tolerance, actualValues, referenceValues)
		b.Run(set.Type+"/"+name, func(b *testing.B) {
			var comparer Comparer
			defer comparer.Close()
			for b.Loop() {
				if _, err := comparer.Compare(set, locations[0], locations[1]); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/valueCount, "ns/value")
		})
	}
}
