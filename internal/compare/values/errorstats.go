package values

// This file computes the error statistics of a comparison.

import (
	"math"
	"math/cmplx"
	"unsafe"
)

// An errorStats accumulates the errors of a sequence of pairs of values.
type errorStats struct {
	tolerance                     Tolerance
	mismatchCount, nonFiniteCount int64
	maxAbsError, maxRelError      float64
	zeroReferenceCount            int64
	worstPair                     unequalPair
	// hasReferenceNumber is true if any reference value is not a NaN.
	hasReferenceNumber bool
}

// An unequalPair is a pair of values that differ. The zero value means that there is no such pair.
type unequalPair struct {
	index int64
	// toleranceRatio is the ratio of the pair's error to its tolerance, and distance is its absolute error.
	toleranceRatio, distance  float64
	actualText, referenceText string
}

// isWorseThan breaks ties by distance, because under a zero tolerance every toleranceRatio is infinite.
func (o unequalPair) isWorseThan(other unequalPair) bool {
	return o.toleranceRatio > other.toleranceRatio ||
		o.toleranceRatio == other.toleranceRatio && o.distance > other.distance
}

// addPair records two finite values that differ. distance is their absolute difference and magnitude is the absolute
// reference value, both multiplied by scale.
func (t *errorStats) addPair(index int64, distance, magnitude, scale float64, ulpDistance uint64) {
	// The conversions prevent a fused multiply-add, so that every architecture gives the same verdict.
	maxDistance := float64(t.tolerance.Abs*scale) + float64(t.tolerance.Rel*magnitude)
	if distance > maxDistance && ulpDistance > uint64(t.tolerance.ULP) {
		t.mismatchCount++
	}
	pair := unequalPair{index: index, distance: distance}
	if scale != 1 {
		pair.distance = min(distance/scale, math.MaxFloat64)
	}
	// Predictable branches are faster here than max, which must handle NaNs.
	if pair.distance > t.maxAbsError {
		t.maxAbsError = pair.distance
	}
	if magnitude == 0 {
		t.zeroReferenceCount++
	} else if relError := distance / magnitude; relError >= t.maxRelError {
		t.maxRelError = min(max(relError, math.SmallestNonzeroFloat64), math.MaxFloat64)
	}
	pair.toleranceRatio = min(distance/maxDistance, float64(ulpDistance)/float64(t.tolerance.ULP))
	if pair.isWorseThan(t.worstPair) {
		t.worstPair = pair
	}
}

// addHugePair is addPair for two finite values whose difference or modulus overflows a float64.
func (t *errorStats) addHugePair(index int64, actualValue, referenceValue complex128, ulpDistance uint64) {
	// The distance is at most 2*sqrt(2) times math.MaxFloat64, and scaling by a power of two is exact.
	const scale = 0.25
	t.addPair(index, cmplx.Abs(scale*actualValue-scale*referenceValue), cmplx.Abs(scale*referenceValue), scale,
		ulpDistance)
}

// addFloatPair records any two real values. It ignores ulpDistance unless both are finite.
func (t *errorStats) addFloatPair(index int64, actualValue, referenceValue float64, ulpDistance uint64) {
	switch distance := math.Abs(actualValue - referenceValue); {
	case actualValue == referenceValue, isNaN(actualValue) && isNaN(referenceValue):
	case isFinite(distance):
		t.addPair(index, distance, math.Abs(referenceValue), 1, ulpDistance)
	case isFinite(actualValue) && isFinite(referenceValue):
		t.addHugePair(index, complex(actualValue, 0), complex(referenceValue, 0), ulpDistance)
	default:
		t.addNonFinitePair(index)
	}
}

// addNonFinitePair records two values that differ, of which at least one is a NaN or an infinity.
func (t *errorStats) addNonFinitePair(index int64) {
	t.mismatchCount++
	t.nonFiniteCount++
	pair := unequalPair{index: index, toleranceRatio: math.Inf(1), distance: math.Inf(1)}
	if pair.isWorseThan(t.worstPair) {
		t.worstPair = pair
	}
}

// merge adds laterStats, whose pairs have higher indexes than those of the receiver.
func (t *errorStats) merge(laterStats errorStats) {
	t.mismatchCount += laterStats.mismatchCount
	t.nonFiniteCount += laterStats.nonFiniteCount
	t.zeroReferenceCount += laterStats.zeroReferenceCount
	t.hasReferenceNumber = t.hasReferenceNumber || laterStats.hasReferenceNumber
	t.maxAbsError = max(t.maxAbsError, laterStats.maxAbsError)
	t.maxRelError = max(t.maxRelError, laterStats.maxRelError)
	if laterStats.worstPair.isWorseThan(t.worstPair) {
		t.worstPair = laterStats.worstPair
	}
}

func (t *errorStats) toComparison(pairCount int64) Comparison {
	c := Comparison{
		MismatchCount: t.mismatchCount, NonFiniteCount: t.nonFiniteCount,
		MaxAbsError: t.maxAbsError, MaxRelError: t.maxRelError, ZeroReferenceCount: t.zeroReferenceCount,
		WorstIndex: t.worstPair.index, ActualValue: t.worstPair.actualText, ReferenceValue: t.worstPair.referenceText,
	}
	switch mismatchRate := float64(t.mismatchCount) / float64(pairCount); {
	case t.mismatchCount == 0:
		c.ToleranceRatio = &t.worstPair.toleranceRatio
		c.IsAllNaN = pairCount > 0 && !t.hasReferenceNumber
	case t.nonFiniteCount == 0 && mismatchRate <= t.tolerance.MaxMismatchRate:
		c.ToleranceRatio = new(mismatchRate / t.tolerance.MaxMismatchRate)
	}
	return c
}

func addIntegers[T integer](stats *errorStats, baseIndex int64, actualValues, referenceValues []T) {
	for i := range actualValues {
		if actualValue, referenceValue := actualValues[i], referenceValues[i]; actualValue != referenceValue {
			// The difference of two signed values may overflow their type, but always fits in a uint64.
			ulpDistance := uint64(max(actualValue, referenceValue)) - uint64(min(actualValue, referenceValue))
			stats.addPair(baseIndex+int64(i), float64(ulpDistance), math.Abs(float64(referenceValue)), 1, ulpDistance)
		}
	}
}

func addFloats[T float](stats *errorStats, baseIndex int64, actualValues, referenceValues []T) {
	for i := 0; ; i++ {
		if i = findNextSignificantPair(stats, actualValues, referenceValues, i); i >= len(actualValues) {
			return
		}
		stats.addFloatPair(baseIndex+int64(i), float64(actualValues[i]), float64(referenceValues[i]),
			computeULPDistance(actualValues[i], referenceValues[i]))
	}
}

// errorMaxima holds lower bounds of the largest errors so far.
type errorMaxima struct{ abs, rel float64 }

// containsError reports whether a pair leaves the largest errors unchanged. It is false if distance is a NaN.
func (m errorMaxima) containsError(distance, magnitude float64) bool {
	return distance <= m.abs && distance < m.rel*magnitude
}

// skipLimits is a tolerance within which a pair is neither a mismatch nor the worst pair.
type skipLimits struct {
	abs, rel float64
	ulp      uint64
}

// computeSkipBounds returns the bounds that a pair must be within, both of them, to leave t unchanged.
func (t *errorStats) computeSkipBounds() (errorMaxima, skipLimits) {
	// margin covers rounding error, so that a borderline pair is evaluated exactly by addPair.
	const margin = 1 - 1e-12
	toleranceRatio := margin * min(t.worstPair.toleranceRatio, 1)
	return errorMaxima{abs: t.maxAbsError, rel: margin * t.maxRelError}, skipLimits{
		abs: toleranceRatio * t.tolerance.Abs, rel: toleranceRatio * t.tolerance.Rel,
		ulp: uint64(toleranceRatio * float64(t.tolerance.ULP)),
	}
}

// findNextSignificantPair returns the first index from startIndex whose pair may change stats, or len(actualValues). It
// skips nearly all pairs of a set that agrees, and uses no division. It tests for equality last, since the CPU cannot
// predict that branch.
func findNextSignificantPair[T float](stats *errorStats, actualValues, referenceValues []T, startIndex int) int {
	maxima, limits := stats.computeSkipBounds()
	referenceValues = referenceValues[:len(actualValues)]
	for i := startIndex; i < len(actualValues); i++ {
		distance := math.Abs(float64(actualValues[i]) - float64(referenceValues[i]))
		magnitude := math.Abs(float64(referenceValues[i]))
		if maxima.containsError(distance, magnitude) && (distance < limits.abs+limits.rel*magnitude ||
			computeULPDistance(actualValues[i], referenceValues[i]) <= limits.ulp) {
			continue
		}
		if distance != 0 {
			return i
		}
	}
	return len(actualValues)
}

func addComplex[T complexNumber, Part float](stats *errorStats, baseIndex int64, actualValues, referenceValues []T) {
	for i := range actualValues {
		actualValue, referenceValue := complex128(actualValues[i]), complex128(referenceValues[i])
		switch {
		case actualValue == referenceValue, isNaN(actualValue) && isNaN(referenceValue):
		case isFinite(real(actualValue)) && isFinite(imag(actualValue)) &&
			isFinite(real(referenceValue)) && isFinite(imag(referenceValue)):
			ulpDistance := max(computeULPDistance(Part(real(actualValue)), Part(real(referenceValue))),
				computeULPDistance(Part(imag(actualValue)), Part(imag(referenceValue))))
			distance, magnitude := cmplx.Abs(actualValue-referenceValue), cmplx.Abs(referenceValue)
			if isFinite(distance) && isFinite(magnitude) {
				stats.addPair(baseIndex+int64(i), distance, magnitude, 1, ulpDistance)
			} else {
				stats.addHugePair(baseIndex+int64(i), actualValue, referenceValue, ulpDistance)
			}
		default:
			stats.addNonFinitePair(baseIndex + int64(i))
		}
	}
}

// isNaN reports whether value is a NaN, or is a complex number with a NaN part.
func isNaN[T Number](value T) bool { return value != value } //nolint:gocritic // Only a NaN differs from itself.

func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

// computeULPDistance returns the distance between the finite values a and b, in representable values of T.
func computeULPDistance[T float](a, b T) uint64 {
	ordinalA, ordinalB := computeOrdinal(a), computeOrdinal(b)
	return uint64(max(ordinalA, ordinalB)) - uint64(min(ordinalA, ordinalB))
}

// computeOrdinal maps the values of T to consecutive integers, preserving order. Both zeros map to 0.
func computeOrdinal[T float](f T) int64 {
	var bits, magnitude int64
	if unsafe.Sizeof(f) == 4 {
		bits = int64(*(*int32)(unsafe.Pointer(&f)))
		magnitude = bits & math.MaxInt32
	} else {
		bits = *(*int64)(unsafe.Pointer(&f))
		magnitude = bits & math.MaxInt64
	}
	// sign is all ones for a negative value, so the result is negated without a branch.
	sign := bits >> 63
	return (magnitude ^ sign) - sign
}
