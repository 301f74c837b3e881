package expr

import (
	"strings"
	"testing"
)

const product = `{"id": 7, "name": "Caf\u00e9 \"Noir\"", "price": 19.90, "currency": "EUR", "zero": 0, "gone": null,
	"tags": ["new", "sale"], "huge": 1e999999999, "stock": {"7": 3, "berlin": 2},
	"reviews": [{"by": "a", "stars": 5}, {"by": "b", "stars": 3}, {"by": "c", "stars": 5}, {"by": "d"}]}`

// request is the value of every input but this and root, by the name that expressions use.
var request = map[string]string{
	"params.q": `"tea"`, "params.offset": `40`, "claims.sub": `"u1"`, "claims.a:b": `true`,
	"header('Accept-Language')": `"de-DE,de;q=0.9,en;q=0.8"`, "favourites": `[3, 7.0, "x"]`,
}

func inputsOf(p *Program, read func(string) Value) []Value {
	inputs := make([]Value, len(p.Inputs()))
	for i, in := range p.Inputs() {
		if inputs[i] = read(request[in.String()]); in.Kind <= Root {
			inputs[i] = read(product)
		}
	}
	return inputs
}

func mustParse(t testing.TB, source string) *Program {
	t.Helper()
	p, err := Parse(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return p
}

func outcome(v Value, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return string(v.AppendJSON(nil))
}

// inTwoStages evaluates p as the composer does.
func inTwoStages(t testing.TB, p *Program, early func(Input) bool) (Value, error) {
	parts, rest := p.Split(early)
	inputs := inputsOf(rest, Indexed)
	for i, in := range rest.Inputs() {
		if in.Kind != Captured {
			if early(in) {
				t.Fatalf("the rest of %s reads %s", p, in)
			}
			continue
		}
		part := parts[in.Index]
		v, err := part.Eval(inputsOf(part, JSON))
		if inputs[i] = v.Clone(); err != nil {
			inputs[i] = Failed(err)
		}
	}
	return rest.Eval(inputs)
}

func ofDocument(in Input) bool { return in.Kind <= Root }

// check runs lines of "expression => outcome" in each way that a program can be run.
// Of an error, only the start need be given.
func check(t *testing.T, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		source, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		p, err := Parse(source)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		for way, got := range map[string]string{
			"plain":   outcome(p.Eval(inputsOf(p, JSON))),
			"indexed": outcome(p.Eval(inputsOf(p, Indexed))),
			"split":   outcome(inTwoStages(t, p, ofDocument)),
		} {
			if got != want && (!strings.HasPrefix(want, "error: ") || !strings.HasPrefix(got, want)) {
				t.Errorf("%s (%s)\n got %.300s\nwant %s", source, way, got, want)
				break
			}
		}
	}
}

func TestNumbersAreExactAndOfOneKind(t *testing.T) {
	check(t, `
		19.99 * 3 => 59.97
		7 / 2 => 3.5
		0.1 + 0.2 == 0.3 => true
		9007199254740993 + 1 => 9007199254740994
		9223372036854775807 + 1 => 9223372036854775808
		-9223372036854775808 - 1 => -9223372036854775809
		size('é') + 0.12345678901234567890123 => 1.12345678901234567890123
		[-1.5, - 2.5, 3 -1.5, -(.5), 1e3, 1.5E-3, 0x10, 3u, -0.0] => [-1.5,-2.5,1.5,-0.5,1000,0.0015,16,3,0]
		size(this.tags) * 0.5 => 1
		2 / 3 => 0.6666666666666666666666666666666667
		-7.5 % 2 => -1.5
		this.price => 19.90
		string(this.price) => "19.9"
		this.huge => 1e999999999
		this.huge + 1 => error: number out of range
		this.huge == 1 => error: number out of range
		1 / this.zero => error: division by zero
		[round(2.5), round(-2.5, 0), round(1.005, 2), round(1250, -2), round(2 / 3, 1)] => [3,-3,1.01,1300,0.7]
		[math.ceil(-1.5), math.floor(-1.5), math.trunc(-1.5), math.abs(-2), math.sign(-0.1), math.sqrt(2.25)] => [-1,-2,-1,2,-1,1.5]
		[math.least(3, 1.5, 2), math.greatest([1, 2.5]), math.bitAnd(6, 3), int('12'), double('1.10'), int(-2.7)] => [1.5,2.5,2,12,1.1,-2]`)
}

func TestNullSpreadsAndIsFalseInACondition(t *testing.T) {
	check(t, `
		[this.no, this.no.deeper, this.no + 1, -this.no, this.no < 1, size(this.no), this.no.trim(), this.tags[9]] => [null,null,null,null,null,null,null,null]
		[this.no == null, has(this.no), has(this.gone), has(this.id), has(this.no.deeper), has(this.tags.x)] => [true,false,false,true,false,false]
		[!this.no, this.no || true, this.no && true, this.no > 1 ? 'a' : 'b'] => [true,true,false,"b"]
		[1 in this.no, this.no in [1], this.no.map(x, x), sum([1, null]), avg([]), sum([]), ['a', null].join()] => [null,false,null,null,null,0,null]
		this.reviews.filter(r, r.stars > 3).map(r, r.by) => ["a","c"]
		this.name * 2 => error: cannot compute string * number
		this.id ? 1 : 2 => error: a condition must be
		1 / this.zero > 0 || params.q == 'tea' => true
		1 / this.zero > 0 && params.q == 'tea' => error: division by zero`)
}

func TestFunctionsAndLoops(t *testing.T) {
	check(t, `
		[this.id in favourites, 'x' in favourites, 4 in favourites, 'berlin' in this.stock, this.stock[this.id]] => [true,true,false,true,3]
		[params.q, claims['a:b'], has(claims.no), 'sub' in claims, has(claims['a:b'])] => ["tea",true,false,true,true]
		money(this.price, this.currency, header('accept-language')) => "19,90`+"\u00a0"+`€"
		[money(-1234.565, 'USD', null), money('5', 'jpy', '*')] => ["-$1,234.57","¥5"]
		[semver('2.10') > semver('v2.9.1'), semver('1.0.0-rc.1') < semver('1.0.0'), semver('1.2')] => [true,true,"1.2.0"]
		avg(this.reviews.map(r, has(r.stars), r.stars)) => 4.333333333333333333333333333333333
		this.reviews.sortBy(r, -r.stars).map(r, r.by).join('') => "acbd"
		this.stock.map(k, k) => ["7","berlin"]
		[this.tags.all(t, size(t) > 2), this.tags.exists(t, t == params.q), this.tags.exists_one(t, t == 'new')] => [true,false,true]
		this.tags.map(t, this.tags.map(u, t + u + params.q)) => [["newnewtea","newsaletea"],["salenewtea","salesaletea"]]
		[this.name, this.name.lowerAscii(), this.name.substring(0, 4), this.name.split(' ')[1], this.name.indexOf('N')] => ["Caf\u00e9 \"Noir\"","café \"noir\"","Café","\"Noir\"",6]
		[params.q.matches('^t.a$'), params.q.matches(params.q), params.q.replace('t', 's'), params.q.reverse(), strings.quote('a')] => [true,true,"sea","aet","\"a\""]
		'%s: %.2f, %d%% %x %s'.format([params.q, 2.675, 15, 255, this.tags]) => "tea: 2.68, 15% ff [\"new\",\"sale\"]"
		[[1.5, {'a': 1}].reverse(), [[1], [2.5, null]].flatten(), [1, 2, 3].slice(1, 2), lists.range(2)] => [[{"a":1},1.5],[1,2.5,null],[2],[0,1]]
		[[2, null, 1.5].sort(), [1, 1.0, 'a', 'a', [1], [1]].distinct()] => [[1.5,2,null],[1,"a",[1]]]
		[this.tags.hasAny(['sale']), this.tags.hasAll(['sale', 'x']), this.tags.hasOnly(['new']), this.tags.hasExactly(['sale', 'new'])] => [true,false,false,true]
		[type(1.5) == double, type(this.tags) == list, type(this.no), {'a': 1, 'b': 2} == {'b': 2.0, 'a': 1}] => [true,true,"null",true]
		timestamp('2027-01-04T10:00:00Z') + duration('36h') => "2027-01-05T22:00:00Z"
		[timestamp('2027-01-04T10:00:00Z').getFullYear(), duration('90m').getMinutes(), bool('true'), size(b'ab'), string(b'ab')] => [2027,90,true,2,"ab"]`)
}
