package saxpy

import "math"

// A Half holds the bits of an IEEE 754 half-precision number, like the types of x448/float16 and gomlx.
type Half uint16

const (
	halfSignBit     = 0x8000
	halfInfinity    = 0x7c00
	halfNaN         = 0x7e00
	halfMinNormal   = 0x1p-14
	halfMinOverflow = 65520
)

// RoundToHalf returns the Half nearest to value, with ties to even.
func RoundToHalf(value float32) Half {
	sign := Half(math.Float32bits(value)>>16) & halfSignBit
	magnitude := math.Abs(float64(value))
	switch {
	case math.IsNaN(magnitude):
		return halfNaN
	case magnitude >= halfMinOverflow:
		return sign | halfInfinity
	}
	exponent := math.Ilogb(max(magnitude, halfMinNormal))
	// The significand's leading bit carries into the exponent field.
	significand := math.RoundToEven(math.Ldexp(magnitude, 10-exponent))
	return sign | (Half(exponent+14)<<10 + Half(significand))
}

// Float32 returns the value of h. gputest.Agree decodes a Half with this method.
func (h Half) Float32() float32 {
	exponent, mantissa := int(h>>10&0x1f), float64(h&0x3ff)
	var magnitude float64
	switch bits := h &^ halfSignBit; {
	case bits > halfInfinity:
		magnitude = math.NaN()
	case bits == halfInfinity:
		magnitude = math.Inf(1)
	case exponent == 0:
		magnitude = math.Ldexp(mantissa, -24)
	default:
		magnitude = math.Ldexp(1024+mantissa, exponent-25)
	}
	if h&halfSignBit != 0 {
		return float32(-magnitude)
	}
	return float32(magnitude)
}
