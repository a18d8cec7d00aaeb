package values

// This file describes the 8-bit and 16-bit floating-point formats, for which Go has no types. A format is a table of
// the value of every bit pattern. A Set names a standard format and embeds any other, so that gpurun can compare the
// values without the Go type that they came from.

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"sync"
)

// A floatTable holds the value of each bit pattern, with the bit pattern as the index.
type floatTable []float32

// A standardFormat has a sign bit, a biased exponent and subnormal values, as in IEEE 754.
type standardFormat struct {
	name                       string
	exponentBits, mantissaBits int
	// isFiniteOnly means that there is no infinity, and that only the largest magnitude is NaN.
	isFiniteOnly bool
}

// standardFormats has the names that PyTorch uses.
var standardFormats = []standardFormat{
	{name: "float16", exponentBits: 5, mantissaBits: 10},
	{name: "bfloat16", exponentBits: 8, mantissaBits: 7},
	{name: "float8_e4m3fn", exponentBits: 4, mantissaBits: 3, isFiniteOnly: true},
	{name: "float8_e5m2", exponentBits: 5, mantissaBits: 2},
}

func (f standardFormat) buildTable() floatTable {
	signBit := 1 << (f.exponentBits + f.mantissaBits)
	implicitBit := 1 << f.mantissaBits
	infinityBits := signBit - implicitBit
	bias := 1<<(f.exponentBits-1) - 1
	table := make(floatTable, 2*signBit)
	for bits := range signBit {
		exponent, mantissa := bits>>f.mantissaBits, bits%implicitBit
		var magnitude float64
		switch {
		case bits == signBit-1, bits > infinityBits && !f.isFiniteOnly:
			magnitude = math.NaN()
		case bits == infinityBits && !f.isFiniteOnly:
			magnitude = math.Inf(1)
		case exponent == 0:
			magnitude = math.Ldexp(float64(mantissa), 1-bias-f.mantissaBits)
		default:
			magnitude = math.Ldexp(float64(implicitBit+mantissa), exponent-bias-f.mantissaBits)
		}
		table[bits], table[signBit+bits] = float32(magnitude), float32(-magnitude)
	}
	return table
}

// A floatFormat identifies a floatTable. Its fields are the Type and FloatTable of a Set.
type floatFormat struct{ name, encodedTable string }

// identifyFormat returns the standard format that equals t, or else a format whose name contains a hash of t. Two types
// therefore have the same name only if they decode every bit pattern alike.
func (t floatTable) identifyFormat() floatFormat {
	isEqual := func(a, b float32) bool { return a == b || isNaN(a) && isNaN(b) }
	for _, format := range standardFormats {
		if 2<<(format.exponentBits+format.mantissaBits) == len(t) && slices.EqualFunc(t, format.buildTable(), isEqual) {
			return floatFormat{name: format.name}
		}
	}
	encodedTable := t.encode()
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(encodedTable))
	name := fmt.Sprintf("float%d_%08x", 8*t.getElementBytes(), hash.Sum32())
	return floatFormat{name: name, encodedTable: encodedTable}
}

// buildTable returns the table of f, or nil if f is not a result of identifyFormat.
func (f floatFormat) buildTable() floatTable {
	for _, format := range standardFormats {
		if f == (floatFormat{name: format.name}) {
			return format.buildTable()
		}
	}
	if table := parseFloatTable(f.encodedTable); table != nil && table.identifyFormat() == f {
		return table
	}
	return nil
}

// comparatorsByFormat caches the comparator of each valid floatFormat.
var comparatorsByFormat sync.Map

func (f floatFormat) findComparator() (result comparator, isValid bool) {
	if cached, isCached := comparatorsByFormat.Load(f); isCached {
		return cached.(comparator), true
	}
	table := f.buildTable()
	if table == nil {
		return comparator{}, false
	}
	result = newDecodingComparator(table)
	comparatorsByFormat.Store(f, result)
	return result, true
}

func (t floatTable) getElementBytes() int {
	if len(t) == 1<<8 {
		return 1
	}
	return 2
}

// listFiniteValues returns the distinct finite values of t in ascending order. The two zeros are one value.
func (t floatTable) listFiniteValues() []float32 {
	finiteValues := slices.DeleteFunc(slices.Clone(t), func(value float32) bool { return !isFinite(float64(value)) })
	slices.Sort(finiteValues)
	return slices.Compact(finiteValues)
}

// computeCanonicalBits returns the bits of value, which are the same for every NaN.
func computeCanonicalBits(value float32) uint32 {
	if isNaN(value) {
		return math.MaxInt32
	}
	return math.Float32bits(value)
}

// encode returns the run-length encoding of the differences between the canonical bits of consecutive values, as base64
// of pairs of varints: the length of a run, and its difference. A floating-point format has a few dozen runs.
func (t floatTable) encode() string {
	differences := make([]uint32, len(t))
	var previousBits uint32
	for i, value := range t {
		bits := computeCanonicalBits(value)
		differences[i], previousBits = bits-previousBits, bits
	}
	var data []byte
	for len(differences) > 0 {
		runLength := 1
		for runLength < len(differences) && differences[runLength] == differences[0] {
			runLength++
		}
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(runLength)), uint64(differences[0]))
		differences = differences[runLength:]
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

// parseFloatTable is the inverse of encode. It returns nil unless text encodes a table for 8 or 16 bits.
func parseFloatTable(text string) floatTable {
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return nil
	}
	var table floatTable
	var bits uint32
	for len(data) > 0 {
		runLength, lengthBytes := binary.Uvarint(data)
		if lengthBytes <= 0 || runLength > uint64(1<<16-len(table)) {
			return nil
		}
		difference, differenceBytes := binary.Uvarint(data[lengthBytes:])
		if differenceBytes <= 0 {
			return nil
		}
		data = data[lengthBytes+differenceBytes:]
		for range runLength {
			bits += uint32(difference)
			table = append(table, math.Float32frombits(bits))
		}
	}
	if len(table) != 1<<8 && len(table) != 1<<16 {
		return nil
	}
	return table
}
