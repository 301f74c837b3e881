package report

import "testing"

func TestQuantileIsTheNearestRank(t *testing.T) {
	sorted := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	for q, want := range map[float64]int{0: 1, 0.5: 5, 0.51: 6, 0.99: 10, 1: 10} {
		if got := Quantile(sorted, q); got != want {
			t.Errorf("quantile %v: got %d, want %d", q, got, want)
		}
	}
}

func TestSpreadGivesMedianAndRange(t *testing.T) {
	for want, values := range map[string][]float64{
		"11.3 (0.0520-123457)": {123456.7, 0.052, 11.26},
		"2.50 (0-9.00)":        {3, 0, 9, 2},
	} {
		if got := SpreadOf(values).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
