package expr

import (
	"encoding/base64"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/decls"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
)

// celFunction is one of cel-go's functions, with all its overloads behind one binding.
type celFunction struct {
	declaration *decls.FunctionDecl
	binding     *functions.Overload
}

// celFunctions is built on first use, which most configs never make.
var celFunctions = sync.OnceValue(func() map[string]celFunction {
	env, err := cel.NewEnv(ext.Strings(), ext.Lists(), ext.Math())
	if err != nil {
		panic(err) // The options are constant.
	}
	byName := map[string]celFunction{}
	for name, declaration := range env.Functions() {
		if !unicode.IsLetter(rune(name[0])) || strings.Contains(name, "@") || declaration.IsDeclarationDisabled() {
			continue // an operator, or a helper of a macro
		}
		bindings, err := declaration.Bindings()
		if err != nil {
			panic(err)
		}
		for _, binding := range bindings {
			if binding.Operator == name {
				byName[name] = celFunction{declaration, binding}
			}
		}
	}
	return byName
})

// callLibrary calls one of cel-go's functions. Its errors are dropped, as they quote values.
func callLibrary(name string, args ...ref.Val) Value {
	switch b := celFunctions()[name].binding; {
	case b.OperandTrait != 0 && !args[0].Type().HasTrait(b.OperandTrait):
		return misuse
	case len(args) == 1 && b.Unary != nil:
		return fromCEL(b.Unary(args[0]))
	case len(args) == 2 && b.Binary != nil:
		return fromCEL(b.Binary(args[0], args[1]))
	default:
		return fromCEL(b.Function(args...))
	}
}

var libraryFunctions = sync.OnceValue(func() map[string]*function {
	byName := map[string]*function{}
	for name, source := range celFunctions() {
		f := &function{name: name, steps: librarySteps}
		var usages []string
		for _, overload := range source.declaration.OverloadDecls() {
			f.signatures = append(f.signatures, signature{overload.IsMemberFunction(), len(overload.ArgTypes())})
			if usage := usageOf(name, overload); !slices.Contains(usages, usage) {
				usages = append(usages, usage)
			}
		}
		f.usage = strings.Join(usages, " or ")
		f.metered = func(m *meter, args arguments) Value {
			converted := make([]ref.Val, 0, len(args))
			for i := 0; i < len(args) && !args[i].IsNull(); i++ {
				converted = append(converted, m.toCEL(args[i]))
			}
			if m.exhausted() {
				return tooCostly
			}
			if name == "join" && slices.ContainsFunc(args[0].Items(), Value.IsNull) {
				return Value{}
			}
			if !m.spend(extraSteps(name, args)) {
				return tooCostly
			}
			return m.built(callLibrary(name, converted...))
		}
		byName[name] = f
	}
	return byName
})

func usageOf(name string, overload *decls.OverloadDecl) string {
	var args []string
	for _, t := range overload.ArgTypes() {
		args = append(args, celTypeName(t.TypeName()))
	}
	if overload.IsMemberFunction() {
		name, args = args[0]+"."+name, args[1:]
	}
	return name + "(" + strings.Join(args, ", ") + ")"
}

// extraSteps is the cost of a call whose work or result can be far larger than its arguments.
// It is paid first, so that the call is never made if it is too costly.
func extraSteps(name string, args arguments) int {
	switch name {
	case "replace", "split":
		count := strings.Count(args[0].str(), args[1].str())
		limit := args[2]
		if name == "replace" {
			limit = args[3]
		}
		if most, ok := limit.int64(); ok && most >= 0 {
			count = min(count, int(most))
		}
		return count * (2 + len(args[2].text)/bytesPerStep)
	case "join":
		count := len(args[0].Items())
		return count * len(args[1].text) / bytesPerStep
	case "indexOf", "lastIndexOf":
		return len(args[0].text) * len(args[1].text) / (4 * bytesPerStep)
	case "lists.range":
		count, _ := args[0].int64()
		return 2 * int(min(max(count, 0), MaxSteps))
	}
	if strings.HasPrefix(name, "get") && !args[1].IsNull() {
		return 1000 // A time zone is read from a file.
	}
	return 0
}

var celTypeNames = map[string]string{
	"int": "number", "uint": "number", "double": "number", "bool": "boolean", "string": "string", "bytes": "bytes",
	"list": "array", "map": "object", "null_type": "null",
	"google.protobuf.Timestamp": "timestamp", "google.protobuf.Duration": "duration",
}

func celTypeName(name string) string {
	if ours, ok := celTypeNames[name]; ok {
		return ours
	}
	return name
}

func (m *meter) toCEL(v Value) ref.Val {
	switch v.kind() {
	case kindBool:
		return types.Bool(v.n != 0)
	case kindString:
		return types.String(v.str())
	case kindNative:
		return v.form.native
	case kindSmall, kindLong:
		m.spend(v.readingSteps())
		if n, ok := v.int64(); ok {
			return types.Int(n)
		}
	case kindArray:
		_, items := m.open(v)
		converted := make([]ref.Val, len(items))
		for i := 0; i < len(items) && m.spend(2); i++ {
			converted[i] = m.toCEL(items[i])
		}
		return types.NewRefValList(types.DefaultTypeAdapter, converted)
	}
	return opaque{v}
}

// fromCEL converts a literal or a function's result. An error becomes misuse.
func fromCEL(v ref.Val) Value {
	switch v := v.(type) {
	case types.Null:
		return Value{}
	case types.Bool:
		return Bool(bool(v))
	case types.String:
		return Text(string(v))
	case types.Int:
		return Int(int64(v))
	case types.Uint:
		return spelledNumber(strconv.FormatUint(uint64(v), 10))
	case types.Bytes:
		return Value{form: &form{kind: kindNative, native: v}, text: base64.StdEncoding.EncodeToString(v)}
	case types.Timestamp, types.Duration:
		return Value{form: &form{kind: kindNative, native: v}, text: fromCEL(v.ConvertToType(types.StringType)).text}
	case opaque:
		return v.value
	case traits.Lister:
		var items []Value
		for each := v.Iterator(); each.HasNext() == types.True; {
			items = append(items, fromCEL(each.Next()))
		}
		return List(items)
	default:
		return misuse
	}
}

// opaque carries a value, such as an exact decimal, unchanged through a function that only moves it.
type opaque struct{ value Value }

var (
	opaqueType = types.NewOpaqueType("value")
	errOpaque  = errors.New("opaque value")
)

func (opaque) ConvertToNative(reflect.Type) (any, error) { return nil, errOpaque }
func (opaque) ConvertToType(ref.Type) ref.Val            { return types.WrapErr(errOpaque) }
func (opaque) Equal(ref.Val) ref.Val                     { return types.False }
func (opaque) Type() ref.Type                            { return opaqueType }
func (o opaque) Value() any                              { return o.value }
