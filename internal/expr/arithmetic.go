package expr

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/cockroachdb/apd/v3"
)

func magnitude(n int64) int64 { return max(n, -n) }

func multiply(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(magnitude(a)), uint64(magnitude(b)))
	return a * b, high == 0 && low <= math.MaxInt64
}

// align returns the coefficients of two small numbers at one scale.
func align(a, b Value) (x, y int64, scale int, ok bool) {
	if a.form == b.form {
		return a.n, b.n, int(a.form.scale), true
	}
	scale = int(max(a.form.scale, b.form.scale))
	x, xFits := multiply(a.n, powersOfTen[scale-int(a.form.scale)])
	y, yFits := multiply(b.n, powersOfTen[scale-int(b.form.scale)])
	return x, y, scale, xFits && yFits
}

// calculate applies an arithmetic operator to two numbers.
func (m *meter) calculate(op opcode, a, b Value) Value {
	if a.kind() == kindSmall && b.kind() == kindSmall {
		if v, ok := calculateSmall(op, a, b); ok {
			return v
		}
	}
	if !m.spend(longNumberSteps + a.readingSteps() + b.readingSteps()) {
		return tooCostly
	}
	v := calculateLong(op, a, b)
	m.spend(len(v.text))
	return v
}

func calculateSmall(op opcode, a, b Value) (Value, bool) {
	if op == opMultiply {
		product, ok := multiply(a.n, b.n)
		if scale := int(a.form.scale + b.form.scale); ok && scale <= maxScale {
			return small(product, scale), true
		}
		return Value{}, false
	}
	x, y, scale, ok := align(a, b)
	switch {
	case !ok:
		return Value{}, false
	case op == opAdd || op == opSubtract:
		if op == opSubtract {
			y = -y
		}
		sum := x + y
		return small(sum, scale), (sum > x) == (y > 0) && sum != math.MinInt64
	case y == 0:
		return divisionByZero, true
	case op == opModulo:
		return small(x%y, scale), true
	}
	for scale = 0; ok && scale <= maxScale; scale++ {
		if x%y == 0 {
			return small(x/y, scale), true
		}
		x, ok = multiply(x, 10)
	}
	return Value{}, false
}

func calculateLong(op opcode, a, b Value) Value {
	var x, y, result apd.Decimal
	if !a.decimal(&x) || !b.decimal(&y) {
		return outOfRange
	}
	if y.IsZero() && (op == opDivide || op == opModulo) {
		return divisionByZero
	}
	var err error
	switch op {
	case opAdd:
		_, err = apd.BaseContext.Add(&result, &x, &y)
	case opSubtract:
		_, err = apd.BaseContext.Sub(&result, &x, &y)
	case opMultiply:
		_, err = apd.BaseContext.Mul(&result, &x, &y)
	case opModulo:
		_, err = apd.BaseContext.WithPrecision(4*maxDigits).Rem(&result, &x, &y)
	default:
		// A quotient that ends has at most this many digits: the worst divisor is a power of two.
		enough := uint32(max(inexactDigits, x.NumDigits()+4*y.NumDigits()))
		var outcome apd.Condition
		outcome, err = apd.BaseContext.WithPrecision(enough).Quo(&result, &x, &y)
		if outcome.Inexact() && enough > inexactDigits {
			_, err = apd.BaseContext.WithPrecision(inexactDigits).Quo(&result, &x, &y)
		}
	}
	if err != nil {
		return outOfRange
	}
	return fromDecimal(&result)
}

// compareNumbers orders two numbers, and reports whether both are in range.
func compareNumbers(a, b Value) (int, bool) {
	if a.kind() == kindSmall && b.kind() == kindSmall {
		if x, y, _, ok := align(a, b); ok {
			return cmp.Compare(x, y), true
		}
	}
	return compareLong(a, b)
}

func compareLong(a, b Value) (int, bool) {
	var x, y apd.Decimal
	if !a.decimal(&x) || !b.decimal(&y) {
		return 0, false
	}
	return x.Cmp(&y), true
}

// roundTo keeps that many digits after the point; fewer than none round to tens, hundreds and so on.
func roundTo(v Value, digits int, mode apd.Rounder) Value {
	if v.kind() == kindSmall && digits >= 0 {
		dropped := int(v.form.scale) - digits
		if dropped <= 0 {
			return small(v.n, int(v.form.scale))
		}
		unit := powersOfTen[dropped]
		kept, rest := v.n/unit, v.n%unit
		if roundsAway(mode, v.n < 0, cmp.Compare(2*magnitude(rest), unit)) { // rest is never zero
			kept += int64(cmp.Compare(v.n, 0))
		}
		return small(kept, digits)
	}
	return roundLong(v, digits, mode)
}

// roundsAway reports whether a dropped rest, which is below, at or above half, adds one to the magnitude.
func roundsAway(mode apd.Rounder, negative bool, half int) bool {
	return mode == apd.RoundHalfUp && half >= 0 || mode == apd.RoundCeiling && !negative || mode == apd.RoundFloor && negative
}

func roundLong(v Value, digits int, mode apd.Rounder) Value {
	var d apd.Decimal
	if !v.decimal(&d) {
		return outOfRange
	}
	if int(d.Exponent) >= -digits {
		return fromDecimal(&d)
	}
	var kept, rest apd.Decimal
	d.Exponent += int32(digits)
	d.Modf(&kept, &rest)
	rest.Negative = false
	if roundsAway(mode, d.Negative, rest.Cmp(apd.New(5, -1))) {
		kept.Coeff.Add(&kept.Coeff, apd.NewBigInt(1))
	}
	kept.Exponent -= int32(digits)
	return fromDecimal(&kept)
}
