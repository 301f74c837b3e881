package expr

import (
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/bojanz/currency"
	"github.com/cockroachdb/apd/v3"
	"golang.org/x/text/language"
)

const (
	moneySteps     = 50
	maxLocaleBytes = 128 // of an Accept-Language value; later languages are ignored
)

var (
	moneyFormats    memo[*moneyFormat]
	unknownCurrency = Failed(operationError("money: the currency is not an ISO 4217 code such as EUR"))
)

func money(amount, code, locale Value) (Value, int) {
	if code.kind() != kindString || locale.kind() != kindString && !locale.IsNull() {
		return misuse, 0
	}
	if amount = toNumber(amount); amount.failed() { // Many services send prices as strings.
		return amount, 0
	}
	languages, currencyCode := locale.str(), code.str()
	if len(languages) > maxLocaleBytes {
		languages = languages[:max(0, strings.LastIndexByte(languages[:maxLocaleBytes], ','))]
	}
	if len(currencyCode) != 3 {
		return unknownCurrency, 0
	}
	f := moneyFormats.get(languages, currencyCode, newMoneyFormat)
	if f == nil {
		return unknownCurrency, 0
	}
	if amount = roundTo(amount, f.digits, apd.RoundHalfUp); amount.failed() {
		return amount, 0
	}
	return Text(f.format(amount)), amount.readingSteps()
}

// moneyFormat writes amounts of one currency in one locale.
//
// The library takes microseconds for an amount. But its output depends only on the sign and
// the number of digits, so it is asked once for each, with every digit a 1, and later
// amounts put their own digits in those places.
type moneyFormat struct {
	formatter *currency.Formatter
	code      string
	digits    int
	layouts   [2][maxScale + 2]atomic.Pointer[string] // by sign and number of digits; "" if it has other digits than 0-9
}

func newMoneyFormat(languages, code string) *moneyFormat {
	code = strings.ToUpper(code)
	digits, ok := currency.GetDigits(code)
	if !ok {
		return nil
	}
	formatter := currency.NewFormatter(preferredLocale(languages))
	formatter.MaxDigits = digits
	return &moneyFormat{formatter: formatter, code: code, digits: int(digits)}
}

// preferredLocale picks the language with the highest weight (RFC 9110, section 12.5.4), or else English.
func preferredLocale(languages string) currency.Locale {
	best, bestWeight := language.English, float32(0)
	// One at a time, because the parser refuses a whole list for one entry that it does not know.
	for entry := range strings.SplitSeq(languages, ",") {
		tags, weights, err := language.ParseAcceptLanguage(entry)
		if err == nil && len(tags) == 1 && weights[0] > bestWeight && !strings.Contains(entry, "*") {
			best, bestWeight = tags[0], weights[0]
		}
	}
	base, script, region := best.Raw()
	locale := currency.Locale{Language: base.String()}
	if script != (language.Script{}) {
		locale.Script = script.String()
	}
	if region != (language.Region{}) {
		locale.Territory = region.String()
	}
	return locale
}

// format writes an amount that is already rounded to the currency's digits.
func (f *moneyFormat) format(amount Value) string {
	if amount.kind() != kindSmall {
		return f.formatSlowly(amount.text)
	}
	minorUnits, fits := multiply(magnitude(amount.n), powersOfTen[f.digits-int(amount.form.scale)])
	count := f.digits + 1
	for count <= maxScale && minorUnits >= powersOfTen[count] {
		count++
	}
	layout := f.layout(amount.n < 0, count)
	if !fits || layout == "" {
		return f.formatSlowly(toText(amount).text)
	}
	var buffer [64]byte
	out := append(buffer[:0], layout...)
	for i := len(out) - 1; i >= 0; i-- {
		if out[i] == '1' {
			out[i] = '0' + byte(minorUnits%10)
			minorUnits /= 10
		}
	}
	return string(out)
}

func (f *moneyFormat) layout(negative bool, count int) string {
	slot := &f.layouts[Bool(negative).n][count]
	if layout := slot.Load(); layout != nil {
		return *layout
	}
	sample := strings.Repeat("1", count) + "e-" + strconv.Itoa(f.digits)
	if negative {
		sample = "-" + sample
	}
	layout := f.formatSlowly(sample)
	if strings.Count(layout, "1") != count {
		layout = ""
	}
	slot.Store(&layout)
	return layout
}

func (f *moneyFormat) formatSlowly(number string) string {
	amount, _ := currency.NewAmount(number, f.code) // Both were checked.
	return f.formatter.Format(amount)
}
