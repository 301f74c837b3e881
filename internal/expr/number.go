package expr

import (
	"errors"
	"math"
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
