package expr

import (
	"cmp"
	"errors"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// Numbers are exact decimals. Those that fit an int64 with a scale are computed directly;
// whatever overflows that goes to apd.
const (
	maxScale      = 18
	maxDigits     = 400 // on each side of the point: enough for any float64
	inexactDigits = 34  // kept of a quotient or root that does not end, as in IEEE decimal128
)

var smallForms = func() (forms [maxScale + 1]form) {
	for scale := range forms {
		forms[scale] = form{kind: kindSmall, scale: uint8(scale)}
	}
	return forms
}()

var powersOfTen = [maxScale + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

var (
	outOfRange     = Failed(operationError("number out of range: it may have 400 digits before the point, and 400 after"))
	divisionByZero = Failed(operationError("division by zero"))
	errNotNumber   = errors.New("not a number: write it like 12, -0.5 or 1e6")
)

// Number reads a decimal number, such as 12, -0.5 or 1e6. It borrows nothing.
func Number(text string) (Value, error) {
	if v, ok := parseSmall(text); ok {
		return v, nil
	}
	mantissa, exponent, scaled := strings.Cut(strings.ToLower(text), "e")
	if !isDigits(strings.Replace(trimSign(mantissa), ".", "", 1)) || scaled && !isDigits(trimSign(exponent)) {
		return Value{}, errNotNumber
	}
	v := Value{form: &longForm, text: text}.normal()
	if v.failed() {
		return Value{}, v.Err()
	}
	return v, nil
}

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func trimSign(s string) string {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:]
	}
	return s
}

// Int returns a whole number.
func Int(n int64) Value {
	if n == math.MinInt64 { // Left out of the small numbers, so that they can all be negated.
		return Value{form: &longForm, text: "-9223372036854775808"}
	}
	return Value{form: &smallForms[0], n: n}
}

func small(coefficient int64, scale int) Value {
	for scale > 0 && coefficient%10 == 0 {
		coefficient /= 10
		scale--
	}
	return Value{form: &smallForms[scale], n: coefficient}
}

// spelledNumber returns a number from JSON, which keeps its spelling.
func spelledNumber(raw string) Value {
	v, ok := parseSmall(raw)
	if !ok {
		v.form = &longForm
	}
	v.text = raw
	return v
}

func parseSmall(text string) (Value, bool) {
	digits := strings.TrimPrefix(text, "-")
	if digits == "" || len(digits) > maxScale+2 {
		return Value{}, false
	}
	var n uint64
	scale := 0
	for i := range len(digits) {
		switch c := digits[i]; {
		case c-'0' <= 9 && n <= math.MaxInt64/10:
			n = n*10 + uint64(c-'0')
		case c == '.' && scale == 0 && i > 0 && i < len(digits)-1:
			scale = len(digits) - 1 - i
		default:
			return Value{}, false
		}
	}
	if n > math.MaxInt64 {
		return Value{}, false
	}
	if len(digits) < len(text) {
		return small(-int64(n), scale), true
	}
	return small(int64(n), scale), true
}

func appendSmall(out []byte, coefficient int64, scale int) []byte {
	if scale == 0 {
		return strconv.AppendInt(out, coefficient, 10)
	}
	if coefficient < 0 {
		out, coefficient = append(out, '-'), -coefficient
	}
	unit := powersOfTen[scale]
	out = strconv.AppendInt(out, coefficient/unit, 10)
	point := len(out)
	out = strconv.AppendInt(out, unit+coefficient%unit, 10) // The leading 1 keeps the zeros after it.
	out[point] = '.'
	return out
}

// decimal sets d to the number v, and reports whether it is in range.
func (v Value) decimal(d *apd.Decimal) bool {
	if v.kind() == kindSmall {
		d.SetFinite(v.n, -int32(v.form.scale))
		return true
	}
	if len(v.text) > 3*maxDigits {
		return false
	}
	// Checked here because apd computes with the exponent before it checks it.
	if e := strings.IndexAny(v.text, "eE"); e >= 0 {
		if exponent, err := strconv.Atoi(v.text[e+1:]); err != nil || exponent > 4*maxDigits || exponent < -4*maxDigits {
			return false
		}
	}
	_, _, err := d.SetString(v.text)
	return err == nil && reduce(d)
}

// reduce drops trailing zeros, and reports whether d is in range.
func reduce(d *apd.Decimal) bool {
	d.Reduce(d)
	return d.Form == apd.Finite && d.Exponent >= -maxDigits && d.NumDigits()+int64(d.Exponent) <= maxDigits
}

func fromDecimal(d *apd.Decimal) Value {
	if !reduce(d) {
		return outOfRange
	}
	text := d.Text('f')
	if v, ok := parseSmall(text); ok {
		return v
	}
	return Value{form: &longForm, text: text}
}

// normal gives a long number its one plain spelling, or makes it small if it fits, or fails
// if it is out of range. Other values stay as they are.
func (v Value) normal() Value {
	if v.kind() != kindLong {
		return v
	}
	return normalLong(v)
}

func normalLong(v Value) Value {
	var d apd.Decimal
	if !v.decimal(&d) {
		return outOfRange
	}
	return fromDecimal(&d)
}

// normalOrSelf is normal for searches, in which a number out of range equals only its own spelling.
func (v Value) normalOrSelf() Value {
	if v.kind() == kindLong {
		if normal := normalLong(v); !normal.failed() {
			return normal
		}
	}
	return v
}

func (v Value) isInteger() bool {
	v = v.normal()
	return v.form == &smallForms[0] || v.kind() == kindLong && !strings.Contains(v.text, ".")
}

// int64 returns v if it is a whole number that fits.
func (v Value) int64() (int64, bool) {
	if v = v.normal(); v.kind() == kindLong {
		n, err := strconv.ParseInt(v.text, 10, 64)
		return n, err == nil
	}
	return v.n, v.form == &smallForms[0]
}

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
