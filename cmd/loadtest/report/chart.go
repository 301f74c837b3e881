package report

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// palette stays distinct under the common kinds of colour blindness.
var palette = []color.Color{
	color.RGBA{0xd5, 0x5e, 0x00, 0xff}, color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x33, 0x22, 0x88, 0xff},
	color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
}

func newChart(title, x, y string) *plot.Plot {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	chart := plot.New()
	chart.Title.Text, chart.X.Label.Text, chart.Y.Label.Text = title, x, y
	chart.Title.Padding = vg.Points(10)
	chart.Legend.Padding, chart.Legend.XOffs = vg.Points(3), vg.Points(-12)
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 0xe4}, color.Gray{Y: 0xe4}
	chart.Add(grid)
	return chart
}

func save(chart *plot.Plot, path string, height vg.Length) error {
	canvas, err := draw.NewFormattedCanvas(9*vg.Inch, height, strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")))
	if err != nil {
		return fmt.Errorf("draw %s (name it .svg, .png or .pdf): %w", path, err)
	}
	const margin = 12
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	chart.Draw(draw.Crop(page, margin, -2*margin, margin, -margin))
	file, err := os.Create(path)
	if err == nil {
		_, err = canvas.WriteTo(file)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("write the chart: %w", err)
	}
	fmt.Println("chart:", path)
	return nil
}

// logarithmic gives an axis a logarithmic scale over whole powers of ten.
func logarithmic(axis *plot.Axis) {
	low, high := math.Floor(math.Log10(axis.Min)), math.Floor(math.Log10(axis.Max))+1
	var ticks plot.ConstantTicks
	for power := low; power <= high; power++ {
		ticks = append(ticks, plot.Tick{Value: math.Pow(10, power), Label: fmt.Sprint(math.Pow(10, power))})
	}
	axis.Scale, axis.Tick.Marker, axis.Min, axis.Max = plot.LogScale{}, ticks, math.Pow(10, low), math.Pow(10, high)
}

func addLine(chart *plot.Plot, name string, points plotter.XYs, style int) error {
	line, err := plotter.NewLine(points)
	if err != nil {
		return err
	}
	line.Color, line.Width = palette[style%len(palette)], vg.Points(2)
	if style == 2 { // the cold line lies on the uncached one
		line.Dashes = []vg.Length{5, 5}
	}
	chart.Add(line)
	chart.Legend.Add(name, line)
	return nil
}

// Latencies is the answers of one scenario, in ascending order.
type Latencies struct {
	Name   string
	Sorted []time.Duration
}

// LatencyChart draws latency by percentile, as far into the tail as each scenario has answers.
func LatencyChart(path string, scenarios []Latencies) error {
	chart := newChart("Latency of one page", "percentile", "milliseconds")
	for i, scenario := range scenarios {
		var points plotter.XYs
		// At x, one answer in 10^x is slower.
		for x := 0.0; x <= 3 && math.Pow(10, x) <= float64(max(len(scenario.Sorted), 1)); x += 1.0 / 64 {
			latency := max(Quantile(scenario.Sorted, 1-math.Pow(10, -x)), time.Microsecond)
			points = append(points, plotter.XY{X: x, Y: Milliseconds(latency)})
		}
		if err := addLine(chart, scenario.Name, points, i); err != nil {
			return err
		}
	}
	logarithmic(&chart.Y)
	chart.X.Min, chart.X.Max = 0, 3
	chart.X.Tick.Marker = plot.ConstantTicks{
		{Value: 0, Label: "0"}, {Value: math.Log10(2), Label: "50"}, {Value: 1, Label: "90"}, {Value: 2, Label: "99"}, {Value: 3, Label: "99.9"},
	}
	return save(chart, path, 5.5*vg.Inch)
}

// Cost is one server's CPU per page, in microseconds.
type Cost struct {
	Name string
	Spread
}

// CostChart draws each server's median as a dot and its range as a line, on a logarithmic axis.
func CostChart(path string, costs []Cost) error {
	chart := newChart("CPU per cached page: median and range of the rounds (less is better)", "microseconds", "")
	var names []string
	for _, cost := range slices.Backward(costs) {
		y := float64(len(names))
		names = append(names, cost.Name)
		span, err := plotter.NewLine(plotter.XYs{{X: cost.Min, Y: y}, {X: cost.Max, Y: y}})
		if err != nil {
			return err
		}
		dot, err := plotter.NewScatter(plotter.XYs{{X: cost.Median, Y: y}})
		if err != nil {
			return err
		}
		label, err := plotter.NewLabels(plotter.XYLabels{XYs: plotter.XYs{{X: cost.Max, Y: y}}, Labels: []string{Number(cost.Median) + " µs"}})
		if err != nil {
			return err
		}
		span.Color, span.Width = palette[3], vg.Points(2)
		dot.GlyphStyle = draw.GlyphStyle{Color: palette[3], Radius: vg.Points(4), Shape: draw.CircleGlyph{}}
		label.Offset = vg.Point{X: vg.Points(9), Y: vg.Points(-3)}
		chart.Add(span, dot, label)
	}
	chart.NominalY(names...)
	chart.Y.Min, chart.Y.Max = -0.5, float64(len(names))-0.5
	logarithmic(&chart.X)
	return save(chart, path, 3.2*vg.Inch)
}

// MemoryChart draws resident memory, sampled at an interval, against the cache's size and the limit, all in MiB.
func MemoryChart(path string, resident []float64, interval time.Duration, size, limit float64) error {
	chart := newChart("Resident memory, with ten times more data than the cache holds", "seconds", "MiB")
	var points plotter.XYs
	for i, sample := range resident {
		points = append(points, plotter.XY{X: float64(i+1) * interval.Seconds(), Y: sample})
	}
	level := func(y float64) plotter.XYs { return plotter.XYs{{X: 0, Y: y}, {X: points[len(points)-1].X, Y: y}} }
	err := errors.Join(
		addLine(chart, "limit: 1.5 × cache.size + 64 MiB", level(limit), 0),
		addLine(chart, "resident", points, 3),
		addLine(chart, "cache.size", level(size), 4),
	)
	if err != nil {
		return err
	}
	chart.Y.Min, chart.Y.Max = 0, chart.Y.Max*1.05
	return save(chart, path, 4.5*vg.Inch)
}
