package expr

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"cel.dev/cel-go/common/operators"
	"github.com/cockroachdb/apd/v3"
)

// arguments are those of a call, starting with a method's receiver. Those not given are null.
type arguments [4]Value

type signature struct {
	method bool
	count  int // including the receiver
}

// function is something an expression can call. It has simple or metered. Neither is called
// with a null argument, unless takesNull allows it.
type function struct {
	name       string
	usage      string
	signatures []signature
	variadic   bool  // several arguments are passed as one array
	takesNull  uint8 // a bit for each argument
	steps      int   // charged before the call, beside the cost of reading scalar arguments

	simple  func(a, b, c Value) (result Value, steps int) // called without allocating
	metered func(m *meter, args arguments) Value

	// specialise may check constant arguments, and return a quicker function for them.
	specialise func(f *function, args []*node) (*function, error)
}

// misuse is a function's result for arguments that it cannot work with.
var (
	misuseForm = form{kind: kindFailed, err: operationError("wrong arguments")}
	misuse     = Value{form: &misuseForm}
)

func (f *function) misused(args arguments, count int) Value {
	names := make([]string, count)
	for i := range names {
		names[i] = args[i].typeName()
	}
	return failf("%s cannot use its arguments (%s): a type is wrong or a value out of range; write %s", f.name, strings.Join(names, ", "), f.usage)
}

func findFunction(name string) *function {
	if f := ownFunctions()[name]; f != nil {
		return f
	}
	return libraryFunctions()[name]
}

func functionNames() []string {
	names := slices.AppendSeq([]string{"has", "header"}, maps.Keys(loops))
	names = slices.AppendSeq(names, maps.Keys(ownFunctions()))
	names = slices.AppendSeq(names, maps.Keys(libraryFunctions()))
	slices.Sort(names)
	return names
}

// ownFunctions are Portico's additions, and those of CEL's that depend on how numbers,
// null or equality work. The rest are libraryFunctions.
var ownFunctions = sync.OnceValue(func() map[string]*function {
	global := func(counts ...int) (all []signature) {
		for _, count := range counts {
			all = append(all, signature{count: count})
		}
		return all
	}
	method := func(count int) []signature { return []signature{{method: true, count: count}} }
	either := func(count int) []signature { return append(global(count), method(count)...) }
	ofNumber := func(name string, f func(Value) Value) *function {
		return &function{name: name, usage: name + "(number)", signatures: global(1), simple: numeric(f)}
	}
	ofTexts := func(name string, f func(s, part string) bool) *function {
		return &function{name: name, usage: "string." + name + "(string)", signatures: method(2), simple: textual(f)}
	}
	ofSets := func(name string, f func(m *meter, a, b Value) bool) *function {
		return &function{name: name, usage: "array." + name + "(array)", signatures: method(2), metered: setwise(f)}
	}
	conversion := func(name string, f func(Value) Value) *function {
		return &function{name: name, usage: name + "(number or string)", signatures: global(1), simple: unary(f)}
	}
	negation := ofNumber(operators.Negate, negate)
	negation.usage = "-number"
	root := ofNumber("math.sqrt", squareRoot)
	root.steps = 25 * longNumberSteps

	byName := map[string]*function{}
	for _, f := range []*function{
		{name: "size", usage: "size(string, array or object)", signatures: either(1), simple: size},
		{name: "type", usage: "type(value)", signatures: global(1), takesNull: 1, simple: unary(func(v Value) Value { return Text(v.typeName()) })},
		{name: "dyn", usage: "dyn(value)", signatures: global(1), simple: unary(func(v Value) Value { return v })},
		{name: "sum", usage: "sum(array of numbers)", signatures: either(1), metered: sum},
		{name: "avg", usage: "avg(array of numbers)", signatures: either(1), metered: average},
		{name: "round", usage: "round(number, digits)", signatures: global(1, 2), simple: round},
		{name: "money", usage: "money(amount, currency, locale)", signatures: global(3), takesNull: 1 << 2, steps: moneySteps, simple: money},
		{name: "semver", usage: "semver(string)", signatures: global(1), steps: versionSteps, simple: unary(version)},
		{name: "matches", usage: "string.matches(pattern)", signatures: either(2), metered: matches, specialise: withConstantPattern},
		{name: "format", usage: "string.format(array)", signatures: method(2), steps: librarySteps, metered: format},
		{name: "sort", usage: "array.sort()", signatures: method(1), metered: sortList},
		{name: "distinct", usage: "array.distinct()", signatures: method(1), metered: distinct},
		{name: "math.least", usage: "math.least(numbers or an array)", signatures: global(1), variadic: true, metered: extreme(opLess)},
		{name: "math.greatest", usage: "math.greatest(numbers or an array)", signatures: global(1), variadic: true, metered: extreme(opGreater)},
		conversion("string", toText), conversion("double", toNumber), conversion("int", toInteger), conversion("uint", toUnsigned),
		ofTexts("contains", strings.Contains), ofTexts("startsWith", strings.HasPrefix), ofTexts("endsWith", strings.HasSuffix),
		ofSets("hasAny", func(m *meter, a, b Value) bool { return m.countIn(a, b) > 0 }),
		ofSets("hasAll", func(m *meter, a, b Value) bool { return m.subset(b, a) }),
		ofSets("hasOnly", (*meter).subset),
		ofSets("hasExactly", func(m *meter, a, b Value) bool { return m.subset(a, b) && m.subset(b, a) }),
		negation, root,
		ofNumber("math.abs", absolute),
		ofNumber("math.sign", func(v Value) Value { return Int(int64(sign(v))) }),
		ofNumber("math.ceil", func(v Value) Value { return roundTo(v, 0, apd.RoundCeiling) }),
		ofNumber("math.floor", func(v Value) Value { return roundTo(v, 0, apd.RoundFloor) }),
		ofNumber("math.round", func(v Value) Value { return roundTo(v, 0, apd.RoundHalfUp) }),
		ofNumber("math.trunc", func(v Value) Value { return roundTo(v, 0, apd.RoundDown) }),
		ofNumber("math.isFinite", func(Value) Value { return Bool(true) }),
		ofNumber("math.isInf", func(Value) Value { return Bool(false) }),
		ofNumber("math.isNaN", func(Value) Value { return Bool(false) }),
	} {
		byName[f.name] = f
	}
	negation.name = "negation"
	return byName
})

func unary(f func(Value) Value) func(a, b, c Value) (Value, int) {
	return func(a, _, _ Value) (Value, int) {
		v := f(a)
		return v, v.readingSteps()
	}
}

// numeric passes f a number that is normal and in range.
func numeric(f func(Value) Value) func(a, b, c Value) (Value, int) {
	return unary(func(v Value) Value {
		if !v.isNumber() {
			return misuse
		}
		if v = v.normal(); v.failed() {
			return v
		}
		return f(v)
	})
}

func textual(f func(s, part string) bool) func(a, b, c Value) (Value, int) {
	return func(a, b, _ Value) (Value, int) {
		if a.kind() != kindString || b.kind() != kindString {
			return misuse, 0
		}
		return Bool(f(a.str(), b.str())), 0
	}
}

func size(v, _, _ Value) (Value, int) {
	switch {
	case v.kind() == kindString:
		return Int(int64(utf8.RuneCountInString(v.str()))), 0
	case v.isContainer():
		count, steps := v.count()
		return Int(int64(count)), steps
	case v.kind() == kindNative:
		return callLibrary("size", v.form.native), 0
	default:
		return misuse, 0
	}
}

func toText(v Value) Value {
	switch v = v.normal(); v.kind() {
	case kindString, kindFailed:
		return v
	case kindSmall, kindBool:
		v.text = "" // 1.50 and 1.5 are one number, with one text.
		var buffer [24]byte
		return Text(string(v.appendScalar(buffer[:0])))
	case kindLong, kindVersion:
		return Text(v.text)
	case kindNative:
		return callLibrary("string", v.form.native)
	default:
		return misuse
	}
}

func toNumber(v Value) Value {
	if v.isNumber() {
		return v.normal()
	}
	if v.kind() != kindString {
		return misuse
	}
	number, err := Number(v.str())
	if err != nil {
		return Failed(operationError(err.Error()))
	}
	return number
}

func toInteger(v Value) Value {
	if v.kind() == kindNative {
		return callLibrary("int", v.form.native)
	}
	if v = toNumber(v); v.failed() {
		return v
	}
	return roundTo(v, 0, apd.RoundDown)
}

func toUnsigned(v Value) Value {
	if v = toInteger(v); !v.failed() && sign(v) < 0 {
		return misuse
	}
	return v
}

func sign(v Value) int {
	order, _ := compareNumbers(v, Int(0))
	return order
}

func negate(v Value) Value {
	if v.kind() == kindSmall {
		return Value{form: v.form, n: -v.n}
	}
	return calculateLong(opSubtract, Int(0), v)
}

func absolute(v Value) Value {
	if sign(v) < 0 {
		return negate(v)
	}
	return v
}

func squareRoot(v Value) Value {
	var d apd.Decimal
	v.decimal(&d)
	if _, err := apd.BaseContext.WithPrecision(inexactDigits).Sqrt(&d, &d); err != nil {
		return misuse
	}
	return fromDecimal(&d)
}

func round(v, digits, _ Value) (Value, int) {
	count, ok := digits.int64()
	if !v.isNumber() || !ok && !digits.IsNull() || count < -maxDigits || count > maxDigits {
		return misuse, 0
	}
	if count < 0 {
		return roundTo(v, int(count), apd.RoundHalfUp), longNumberSteps - int(count)
	}
	return roundTo(v, int(count), apd.RoundHalfUp), 0
}
