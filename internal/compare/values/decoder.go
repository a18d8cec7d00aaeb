package values

// This file compares the bit patterns of an 8-bit or 16-bit floating-point format.

import (
	"fmt"
	"math"
	"slices"
)

// A floatDecoder decodes bit patterns of type T by table lookup. The fixed array length eliminates bounds checks.
type floatDecoder[T uint8 | uint16] struct {
	values [1 << 16]float32
	// ordinals holds the index of each finite value among the format's distinct finite values in ascending order.
	ordinals [1 << 16]uint16
}

func newDecodingComparator(table floatTable) comparator {
	if table.getElementBytes() == 1 {
		return newComparator(newFloatDecoder[uint8](table).newOperations())
	}
	return newComparator(newFloatDecoder[uint16](table).newOperations())
}

func newFloatDecoder[T uint8 | uint16](table floatTable) *floatDecoder[T] {
	decoder := &floatDecoder[T]{}
	finiteValues := table.listFiniteValues()
	for bits, value := range table {
		ordinal, _ := slices.BinarySearch(finiteValues, value)
		decoder.values[bits], decoder.ordinals[bits] = value, uint16(ordinal)
	}
	return decoder
}

func (d *floatDecoder[T]) newOperations() elementOperations[T] {
	return elementOperations[T]{
		addPairs:    d.addPairs,
		isNaN:       func(bits T) bool { return isNaN(d.values[bits]) },
		formatValue: func(bits T) string { return fmt.Sprint(d.values[bits]) },
	}
}

func (d *floatDecoder[T]) computeULPDistance(a, b T) uint64 {
	difference := int64(d.ordinals[a]) - int64(d.ordinals[b])
	return uint64(max(difference, -difference))
}

func (d *floatDecoder[T]) addPairs(stats *errorStats, baseIndex int64, actualBits, referenceBits []T) {
	for i := 0; ; i++ {
		if i = d.findNextSignificantPair(stats, actualBits, referenceBits, i); i >= len(actualBits) {
			return
		}
		stats.addFloatPair(baseIndex+int64(i), float64(d.values[actualBits[i]]), float64(d.values[referenceBits[i]]),
			d.computeULPDistance(actualBits[i], referenceBits[i]))
	}
}

// findNextSignificantPair is like the function of that name, but decodes each pair.
func (d *floatDecoder[T]) findNextSignificantPair(
	stats *errorStats, actualBits, referenceBits []T, startIndex int,
) int {
	maxima, limits := stats.computeSkipBounds()
	referenceBits = referenceBits[:len(actualBits)]
	for i := startIndex; i < len(actualBits); i++ {
		referenceValue := float64(d.values[referenceBits[i]])
		distance, magnitude := math.Abs(float64(d.values[actualBits[i]])-referenceValue), math.Abs(referenceValue)
		if maxima.containsError(distance, magnitude) && (distance < limits.abs+limits.rel*magnitude ||
			d.computeULPDistance(actualBits[i], referenceBits[i]) <= limits.ulp) {
			continue
		}
		if distance != 0 {
			return i
		}
	}
	return len(actualBits)
}
