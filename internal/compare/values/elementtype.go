package values

// This file inspects the Go type of a slice's elements, in the test process.

import (
	"fmt"
	"math"
	"reflect"
	"sync"
	"unsafe"
)

// DefaultTolerance returns the tolerance that gputest.DefaultTolerance documents.
func DefaultTolerance[T Number]() Tolerance {
	format, isDecoded := findFloatFormat[T]()
	switch kind := reflect.TypeFor[T]().Kind(); {
	case kind == reflect.Float64, kind == reflect.Complex128:
		return Tolerance{Rel: 1e-7, Abs: 1e-7}
	case kind == reflect.Float32, kind == reflect.Complex64:
		return Tolerance{Rel: 1.3e-6, Abs: 1e-5}
	case format.name == "float16":
		return Tolerance{Rel: 1e-3, Abs: 1e-5}
	case format.name == "bfloat16":
		return Tolerance{Rel: 1.6e-2, Abs: 1e-5}
	case isDecoded:
		return Tolerance{ULP: 1}
	}
	return Tolerance{}
}

// ValidateTolerance returns an error if tolerance is invalid, or has no meaning for T.
func ValidateTolerance[T Number](tolerance Tolerance) error {
	if err := tolerance.validate(); err != nil {
		return err
	}
	elementType := reflect.TypeFor[T]()
	if _, isDecoded := findFloatFormat[T](); tolerance.Rel > 0 && isDefinedInteger(elementType) && !isDecoded {
		return fmt.Errorf("the tolerance %v is relative, but %v is a defined integer type that cannot be decoded as "+
			"an 8-bit or 16-bit float; give it a method Float32() float32 if it is one, or else convert the values "+
			"to []float64 or []%v", tolerance, elementType, elementType.Kind())
	}
	return nil
}

func isDefinedInteger(elementType reflect.Type) bool {
	zero := reflect.Zero(elementType)
	return elementType.PkgPath() != "" && (zero.CanInt() || zero.CanUint())
}

// formatsByType caches the floatFormat of each reflect.Type. The zero floatFormat means that the type has none.
var formatsByType sync.Map

// findFloatFormat returns the format of T, if T is an integer type that holds the bits of an 8-bit or 16-bit float.
func findFloatFormat[T Number]() (format floatFormat, isDecoded bool) {
	elementType := reflect.TypeFor[T]()
	if elementType.Size() > 2 || !isDefinedInteger(elementType) {
		return floatFormat{}, false
	}
	if cached, isCached := formatsByType.Load(elementType); isCached {
		format = cached.(floatFormat)
	} else {
		if table := decodeAllBitPatterns[T](); table.isFloatingPoint() {
			format = table.identifyFormat()
		}
		formatsByType.Store(elementType, format)
	}
	return format, format.name != ""
}

// decodeAllBitPatterns calls the conversion method of T, which has 8 or 16 bits, on each of its values. It returns nil
// if there is no such method, if it panics, or if a result does not fit in a float32.
func decodeAllBitPatterns[T Number]() floatTable {
	element := new(T)
	convert := findConversionMethod(element)
	if convert == nil {
		return nil
	}
	// The method of an enumeration may panic on a value that the test never uses.
	defer func() { _ = recover() }()
	table := make(floatTable, 1<<(8*unsafe.Sizeof(*element)))
	for bits := range table {
		if table.getElementBytes() == 1 {
			*(*uint8)(unsafe.Pointer(element)) = uint8(bits)
		} else {
			*(*uint16)(unsafe.Pointer(element)) = uint16(bits)
		}
		value := convert()
		if table[bits] = float32(value); float64(table[bits]) != value && !math.IsNaN(value) {
			return nil
		}
	}
	return table
}

// findConversionMethod returns the conversion method of pointer, or nil. x448/float16 and gomlx name it Float32, and
// zerfoo names it ToFloat32.
func findConversionMethod(pointer any) func() float64 {
	switch receiver := pointer.(type) {
	case interface{ Float32() float32 }:
		return func() float64 { return float64(receiver.Float32()) }
	case interface{ ToFloat32() float32 }:
		return func() float64 { return float64(receiver.ToFloat32()) }
	case interface{ Float64() float64 }:
		return receiver.Float64
	case interface{ ToFloat64() float64 }:
		return receiver.ToFloat64
	}
	return nil
}

// isFloatingPoint reports whether the spacing of the values varies. It is uniform for a counter or a fixed-point type,
// which may also have a conversion method, but whose Abs tolerance is in integer units.
func (t floatTable) isFloatingPoint() bool {
	finiteValues := t.listFiniteValues()
	minSpacing, maxSpacing := math.Inf(1), 0.0
	for i := 1; i < len(finiteValues); i++ {
		spacing := float64(finiteValues[i]) - float64(finiteValues[i-1])
		minSpacing, maxSpacing = min(minSpacing, spacing), max(maxSpacing, spacing)
	}
	return maxSpacing >= 2*minSpacing
}
