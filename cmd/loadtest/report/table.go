// Package report turns a load test's measurements into tables and charts.
package report

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Quantile returns the value below which the share q of an ascending list lies, or zero for an empty list.
func Quantile[T cmp.Ordered](sorted []T, q float64) T {
	if len(sorted) == 0 {
		var zero T
		return zero
	}
	return sorted[max(int(math.Ceil(q*float64(len(sorted))))-1, 0)]
}

// Spread sums up one figure over several rounds.
type Spread struct {
	Median, Min, Max float64
}

// SpreadOf sums up the values. With an even number of them, the median is the mean of the middle two.
func SpreadOf(values []float64) Spread {
	sorted := slices.Sorted(slices.Values(values))
	last := len(sorted) - 1
	return Spread{Median: (sorted[last/2] + sorted[(last+1)/2]) / 2, Min: sorted[0], Max: sorted[last]}
}

// String gives the median, and the range in brackets.
func (s Spread) String() string {
	return fmt.Sprintf("%s (%s-%s)", Number(s.Median), Number(s.Min), Number(s.Max))
}

// Number writes three significant digits, or the whole number if that has more, and never an exponent.
func Number(value float64) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', min(max(2-int(math.Floor(math.Log10(math.Abs(value)))), 0), 4), 64)
}

// Milliseconds converts a duration.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Mebibytes converts a number of bytes.
func Mebibytes(bytes uint64) float64 { return float64(bytes) / (1 << 20) }

// Verdict says whether a target was met.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// Table prints rows in aligned columns on stdout. The first row is the heading.
func Table(rows [][]string) {
	columns := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	fmt.Fprintln(columns)
	_ = columns.Flush() // there is nowhere to report a broken stdout
}

// Progress prints a line on stderr, so that stdout holds results alone.
func Progress(format string, values ...any) { fmt.Fprintf(os.Stderr, format+"\n", values...) }
