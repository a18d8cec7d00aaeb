package values

// This file reads two sets in chunks, so that memory use does not grow with their size.

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
)

// A Comparison is the result of comparing a set with the reference set.
type Comparison struct {
	// MismatchCount counts the pairs that exceed Abs, Rel and ULP, even if MaxMismatchRate allows them. NonFiniteCount
	// counts those in which either value is a NaN or an infinity.
	MismatchCount  int64 `json:"off"`
	NonFiniteCount int64 `json:"not_finite,omitempty"`
	// WorstIndex is the index of the pair with the largest ratio of error to tolerance. ActualValue and ReferenceValue
	// are its two values, or "" if all pairs are equal.
	WorstIndex     int64  `json:"worst_index"`
	ActualValue    string `json:"got,omitempty"`
	ReferenceValue string `json:"want,omitempty"`
	// MaxAbsError and MaxRelError are the largest errors among the finite values, and saturate at math.MaxFloat64.
	// MaxRelError excludes the unequal pairs whose reference value is zero, which ZeroReferenceCount counts.
	MaxAbsError        float64 `json:"max_abs"`
	MaxRelError        float64 `json:"max_rel"`
	ZeroReferenceCount int64   `json:"zero_references,omitempty"`
	// ToleranceRatio is nil unless the sets agree, and is then from 0 to 1. It is the ratio of error to tolerance at
	// WorstIndex or, if there are mismatches, the ratio of their rate to MaxMismatchRate.
	ToleranceRatio *float64 `json:"used,omitempty"`
	// IsAllNaN means that both sets contain only NaNs, so that their agreement verifies nothing.
	IsAllNaN bool `json:"all_nan,omitempty"`
}

// IsWithinTolerance reports whether the sets agree.
func (c Comparison) IsWithinTolerance() bool { return c.ToleranceRatio != nil }

// FormatMaxErrors formats MaxAbsError and MaxRelError, such as "1 absolute, 0.25 relative". MaxAbsError must not be 0.
func (c Comparison) FormatMaxErrors() string {
	formatError := func(value float64) string {
		if value == math.MaxFloat64 {
			return "over 1.79e+308"
		}
		return fmt.Sprintf("%.3g", value)
	}
	text := formatError(c.MaxAbsError) + " absolute, "
	switch {
	case c.MaxRelError == 0:
		return text + "against a reference of 0"
	case c.ZeroReferenceCount > 0:
		return fmt.Sprintf("%s%s relative, excluding %d against a reference of 0",
			text, formatError(c.MaxRelError), c.ZeroReferenceCount)
	}
	return text + formatError(c.MaxRelError) + " relative"
}

// A compareFunc compares the elements in the range [startIndex, endIndex).
type compareFunc func(j comparisonJob, startIndex, endIndex int64) (errorStats, error)

func findCompareFunc(s Set) (compareFunc, bool) {
	typeName := s.Type
	switch typeName {
	case "int", "uint":
		typeName += strconv.Itoa(8 * s.ElementBytes)
	case "uintptr":
		typeName = "uint" + strconv.Itoa(8*s.ElementBytes)
	}
	entry, isSupported := comparators[typeName]
	if !isSupported {
		entry, isSupported = floatFormat{name: s.Type, encodedTable: s.FloatTable}.findComparator()
	}
	return entry.compareRange, isSupported && entry.elementBytes == s.ElementBytes
}

var comparators = map[string]comparator{
	"int8": newIntegerComparator[int8](), "uint8": newIntegerComparator[uint8](),
	"int16": newIntegerComparator[int16](), "uint16": newIntegerComparator[uint16](),
	"int32": newIntegerComparator[int32](), "uint32": newIntegerComparator[uint32](),
	"int64": newIntegerComparator[int64](), "uint64": newIntegerComparator[uint64](),
	"float32": newBuiltInComparator(addFloats[float32]), "float64": newBuiltInComparator(addFloats[float64]),
	"complex64":  newBuiltInComparator(addComplex[complex64, float32]),
	"complex128": newBuiltInComparator(addComplex[complex128, float64]),
}

type comparator struct {
	elementBytes int
	compareRange compareFunc
}

// A comparisonJob is two sets of the same type and length.
type comparisonJob struct {
	set                           Set
	actualSource, referenceSource dataSource
}

type dataSource struct {
	file   *os.File
	offset int64
}

// chunkBytes is small enough for one chunk of each set to fit in the CPU cache.
const chunkBytes = 128 << 10

// An addPairsFunc adds the pairs of one chunk to stats. baseIndex is the index of the first pair in the set.
type addPairsFunc[T Number] func(stats *errorStats, baseIndex int64, actualValues, referenceValues []T)

// elementOperations holds the parts of a comparison that depend on the element type.
type elementOperations[T Number] struct {
	addPairs    addPairsFunc[T]
	isNaN       func(T) bool
	formatValue func(T) string
}

func newIntegerComparator[T integer]() comparator { return newBuiltInComparator(addIntegers[T]) }

func newBuiltInComparator[T Number](addPairs addPairsFunc[T]) comparator {
	return newComparator(elementOperations[T]{
		addPairs: addPairs, isNaN: isNaN[T], formatValue: func(value T) string { return fmt.Sprint(value) },
	})
}

func newComparator[T Number](operations elementOperations[T]) comparator {
	isNumber := func(value T) bool { return !operations.isNaN(value) }
	elementBytes := len(viewAsBytes(make([]T, 1)))
	compareRange := func(j comparisonJob, startIndex, endIndex int64) (errorStats, error) {
		stats := errorStats{tolerance: j.set.Tolerance}
		chunkLength := min(int64(chunkBytes/elementBytes), endIndex-startIndex)
		actualValues, referenceValues := make([]T, chunkLength), make([]T, chunkLength)
		for baseIndex := startIndex; baseIndex < endIndex; baseIndex += chunkLength {
			length := min(chunkLength, endIndex-baseIndex)
			actualValues, referenceValues := actualValues[:length], referenceValues[:length]
			err := errors.Join(j.readElements(j.actualSource, baseIndex, viewAsBytes(actualValues)),
				j.readElements(j.referenceSource, baseIndex, viewAsBytes(referenceValues)))
			if err != nil {
				return stats, err
			}
			stats.hasReferenceNumber = stats.hasReferenceNumber || slices.ContainsFunc(referenceValues, isNumber)
			if bytes.Equal(viewAsBytes(actualValues), viewAsBytes(referenceValues)) {
				continue
			}
			operations.addPairs(&stats, baseIndex, actualValues, referenceValues)
			if stats.worstPair.distance > 0 && stats.worstPair.index >= baseIndex {
				stats.worstPair.actualText = operations.formatValue(actualValues[stats.worstPair.index-baseIndex])
				stats.worstPair.referenceText = operations.formatValue(referenceValues[stats.worstPair.index-baseIndex])
			}
		}
		return stats, nil
	}
	return comparator{elementBytes: elementBytes, compareRange: compareRange}
}

func (j comparisonJob) readElements(source dataSource, baseIndex int64, data []byte) error {
	_, err := source.file.ReadAt(data, source.offset+baseIndex*int64(j.set.ElementBytes))
	if isBigEndian {
		swapByteOrder(j.set, data)
	}
	return err
}

// A Comparer compares sets, and keeps their files open until it is closed. The zero Comparer is ready for use.
type Comparer struct{ files map[string]*os.File }

// maxOpenFiles is reached under --isolate, where each test has its own file.
const maxOpenFiles = 64

func (c *Comparer) openSource(location Location) (dataSource, error) {
	if c.files[location.File] == nil {
		file, err := os.Open(location.File)
		if err != nil {
			return dataSource{}, err
		}
		c.files[location.File] = file
	}
	return dataSource{file: c.files[location.File], offset: location.Offset}, nil
}

// Close closes the files. The Comparer can still be used.
func (c *Comparer) Close() {
	for _, file := range c.files {
		_ = file.Close()
	}
	c.files = nil
}

// A set is partitioned among goroutines only if each gets at least minBytesPerGoroutine.
const (
	minBytesPerGoroutine = 4 << 20
	maxGoroutines        = 8
)

// Compare compares the values at actualLocation with those at referenceLocation under set.Tolerance. set must be valid,
// and both locations must have its type and length.
func (c *Comparer) Compare(set Set, actualLocation, referenceLocation Location) (Comparison, error) {
	if c.files == nil || len(c.files) > maxOpenFiles {
		c.Close()
		c.files = map[string]*os.File{}
	}
	actualSource, actualErr := c.openSource(actualLocation)
	referenceSource, referenceErr := c.openSource(referenceLocation)
	if err := errors.Join(actualErr, referenceErr); err != nil {
		return Comparison{}, err
	}
	compareRange, _ := findCompareFunc(set)
	j := comparisonJob{set: set, actualSource: actualSource, referenceSource: referenceSource}
	partitionCount := max(1, min(set.SizeBytes()/minBytesPerGoroutine, int64(runtime.GOMAXPROCS(0)), maxGoroutines))
	partitionStats := make([]errorStats, partitionCount)
	errs := make([]error, partitionCount)
	var waitGroup sync.WaitGroup
	for partitionIndex := range partitionCount {
		waitGroup.Go(func() {
			startIndex := set.Count * partitionIndex / partitionCount
			endIndex := set.Count * (partitionIndex + 1) / partitionCount
			partitionStats[partitionIndex], errs[partitionIndex] = compareRange(j, startIndex, endIndex)
		})
	}
	waitGroup.Wait()
	totalStats := errorStats{tolerance: set.Tolerance}
	for _, laterStats := range partitionStats {
		totalStats.merge(laterStats)
	}
	return totalStats.toComparison(set.Count), errors.Join(errs...)
}
