// Package values transfers the numbers of gputest.Agree from a test process to gpurun, and compares two sets of them.
// It uses only the standard library, since users' tests link it.
package values

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"
)

// DirectoryVariable names the directory in which a test process records its values. It is unset under plain go test.
const DirectoryVariable = "GPURUN_VALUES"

// MaxSetBytes is the maximum size of one set of values.
const MaxSetBytes int64 = 2 << 30

// A Number is any of Go's numeric types.
type Number interface {
	integer | float | complexNumber
}

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

type float interface{ ~float32 | ~float64 }

type complexNumber interface{ ~complex64 | ~complex128 }

// A Tolerance bounds the difference between a value and the reference value.
type Tolerance struct {
	Rel float64 `json:"rel,omitempty"`
	Abs float64 `json:"abs,omitempty"`
	ULP int     `json:"ulp,omitempty"`
	// MaxMismatchRate is the fraction of the pairs that may exceed the bounds, if both of their values are finite.
	MaxMismatchRate float64 `json:"max_mismatch_rate,omitempty"`
}

func (t Tolerance) validate() error {
	// Each condition is false for a NaN.
	hasValidBounds := t.Rel >= 0 && t.Abs >= 0 && t.ULP >= 0 && max(t.Rel, t.Abs) <= math.MaxFloat64
	hasValidRate := t.MaxMismatchRate >= 0 && t.MaxMismatchRate < 1
	switch {
	case !hasValidBounds:
		return fmt.Errorf("the tolerance %v must be finite, and not negative", t)
	case !hasValidRate:
		return fmt.Errorf("MaxMismatchRate is %v, but must be at least 0 and less than 1; 0.01 means 1%%",
			t.MaxMismatchRate)
	}
	return nil
}

// String formats the tolerance as a Go composite literal, such as "{Rel: 0.001, ULP: 2}".
func (t Tolerance) String() string {
	var bounds []string
	if t.Rel != 0 {
		bounds = append(bounds, fmt.Sprint("Rel: ", t.Rel))
	}
	if t.Abs != 0 {
		bounds = append(bounds, fmt.Sprint("Abs: ", t.Abs))
	}
	if t.ULP != 0 {
		bounds = append(bounds, fmt.Sprint("ULP: ", t.ULP))
	}
	if t.MaxMismatchRate != 0 {
		bounds = append(bounds, fmt.Sprint("MaxMismatchRate: ", t.MaxMismatchRate))
	}
	return "{" + strings.Join(bounds, ", ") + "}"
}

// A Set describes the values of one call of gputest.Agree.
type Set struct {
	Name string `json:"name"`
	// Type is the element type, such as "float32". ElementBytes is its size, which for int depends on the architecture.
	Type         string    `json:"type,omitempty"`
	ElementBytes int       `json:"width,omitempty"`
	Count        int64     `json:"count"`
	Tolerance    Tolerance `json:"tolerance"`
	// FloatTable encodes the value of every bit pattern, if Type is a nonstandard 8-bit or 16-bit float format.
	FloatTable string `json:"float_table,omitempty"`
	// CallSite is the source location of the call, such as "gemm_test.go:41".
	CallSite string `json:"place,omitempty"`
}

// SizeBytes returns the total size of the values.
func (s Set) SizeBytes() int64 { return s.Count * int64(s.ElementBytes) }

// IsValid reports whether gputest.Agree could have recorded the set.
func (s Set) IsValid() bool {
	_, isSupported := findCompareFunc(s)
	return isSupported && s.Count >= 0 && s.Count <= MaxSetBytes/int64(s.ElementBytes) &&
		s.Tolerance.validate() == nil
}

// A Location is the file and offset of a set's values, which are little-endian. The zero Location means that the values
// were not stored.
type Location struct {
	File   string
	Offset int64
}

func viewAsBytes[T Number](numbers []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(numbers))), len(numbers)*int(unsafe.Sizeof(element)))
}

var isBigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// swapByteOrder reverses the bytes of each number in data, in place.
func swapByteOrder(s Set, data []byte) {
	elementBytes := s.ElementBytes
	if strings.HasPrefix(s.Type, "complex") {
		elementBytes /= 2
	}
	for number := range slices.Chunk(data, elementBytes) {
		slices.Reverse(number)
	}
}
