package report

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	chartWidth = 620
	barPitch   = 19
	// sweepCharts is how many of a sweep's metrics get a chart.
	sweepCharts = 2
)

// The colours are Okabe and Ito's, which colour-blind readers can tell apart. A role's first is its bars'.
var (
	roleColours = map[Role][]color.Color{
		Ours:  {rgb(0x0072b2), rgb(0x56b4e9)},
		Peer:  {rgb(0xe69f00), rgb(0xd55e00), rgb(0x009e73), rgb(0xcc79a7)},
		Scale: {rgb(0xbbbbbb)},
		Floor: {rgb(0x555555)},
	}
	gridColour = rgb(0xe8e8e8)
	sans       = font.Font{Typeface: "Liberation", Variant: "Sans"}
)

func rgb(hex uint32) color.Color {
	return color.RGBA{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: 0xff}
}

// drawCharts writes the record's charts into the folder and returns their file names.
func (r *Record) drawCharts(folder string) ([]string, error) {
	metrics, chart := r.Metrics[:1], r.barChart
	if r.isSweep() {
		metrics, chart = r.Metrics[:min(sweepCharts, len(r.Metrics))], r.lineChart
	}
	var names []string
	for _, metric := range metrics {
		if !slices.ContainsFunc(r.Levels, func(level int) bool { return len(r.ranked(metric, level)) > 0 }) {
			continue
		}
		p := newPlot(fmt.Sprintf("%s: %s, %s", r.Workload, metric.label(), metric.direction()))
		height, err := chart(p, metric)
		if err != nil {
			return nil, err
		}
		name := r.Workload + ".svg"
		if r.isSweep() {
			name = r.Workload + "-" + strings.ToLower(strings.Fields(metric.Name)[0]) + ".svg"
		}
		if err := save(p, height, filepath.Join(folder, name)); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// barChart has a bar for each server's median, best on top, with a whisker across its rounds.
func (r *Record) barChart(p *plot.Plot, metric Metric) (height vg.Length, err error) {
	ranking := r.ranked(metric, 0)
	slices.Reverse(ranking)
	var (
		names    []string
		labels   plotter.XYLabels
		whiskers struct {
			plotter.XYs
			plotter.XErrors
		}
		longest float64
	)
	for _, s := range ranking {
		longest = max(longest, s.median)
	}
	p.Add(&plotter.Grid{Vertical: draw.LineStyle{Color: gridColour, Width: 0.5}})
	for row, s := range ranking {
		bar, err := plotter.NewBarChart(plotter.Values{s.median}, barPitch*0.7)
		if err != nil {
			return 0, err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, float64(row), roleColours[s.Role][0], 0
		p.Add(bar)
		high := min(s.high, 1.5*longest) // one wild round must not flatten every bar
		names = append(names, s.Server)
		whiskers.XYs = append(whiskers.XYs, plotter.XY{X: s.median, Y: float64(row)})
		whiskers.XErrors = append(whiskers.XErrors, struct{ Low, High float64 }{s.median - s.low, high - s.median})
		labels.XYs = append(labels.XYs, plotter.XY{X: high, Y: float64(row)})
		labels.Labels = append(labels.Labels, number(s.median))
	}
	spread, err := plotter.NewXErrorBars(whiskers)
	if err != nil {
		return 0, err
	}
	spread.Width, spread.CapWidth = 0.6, 4
	values, err := plotter.NewLabels(labels)
	if err != nil {
		return 0, err
	}
	values.Offset.X = 5
	for i := range values.TextStyle {
		values.TextStyle[i].Font, values.TextStyle[i].YAlign = font.From(sans, 10), -0.4
	}
	p.Add(spread, values)
	p.NominalY(names...)
	p.X.Max *= 1.08
	p.Y.Min, p.Y.Max = -0.6, float64(len(ranking))-0.4
	p.X.Label.Text = "median and spread; blue: hsha, orange: peers that let a handler block, grey: for scale"
	return vg.Length(90 + barPitch*len(ranking)), nil
}

// lineChart has a line for each server across the levels.
func (r *Record) lineChart(p *plot.Plot, metric Metric) (height vg.Length, err error) {
	p.Add(&plotter.Grid{Horizontal: draw.LineStyle{Color: gridColour, Width: 0.5}})
	drawn := map[Role]int{}
	for i, server := range r.servers() {
		var medians plotter.XYs
		for j := range r.Series {
			if s, ok := r.Series[j].summarize(metric); ok && s.Server == server.Server {
				medians = append(medians, plotter.XY{X: float64(s.Level), Y: s.median})
			}
		}
		line, points, err := plotter.NewLinePoints(medians)
		if err != nil {
			return 0, err
		}
		colours := roleColours[server.Role]
		line.Color, line.Width = colours[drawn[server.Role]%len(colours)], 1.3
		if server.Role == Ours {
			line.Width = 2.4
		}
		points.Color, points.Shape, points.Radius = line.Color, plotutil.Shape(i), 2.5
		drawn[server.Role]++
		p.Add(line, points)
		p.Legend.Add(server.Server, line, points)
	}
	var ticks plot.ConstantTicks
	for _, level := range r.Levels {
		ticks = append(ticks, plot.Tick{Value: float64(level), Label: humanize.Comma(int64(level))})
	}
	p.X.Scale, p.X.Tick.Marker, p.X.Label.Text = plot.LogScale{}, ticks, "connections"
	// The room on the right is the legend's.
	p.X.Min, p.X.Max = 0.9*float64(slices.Min(r.Levels)), 8*float64(slices.Max(r.Levels))
	p.Y.Min, p.Y.Max = 0, 1.05*p.Y.Max
	return 340, nil
}

func newPlot(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = title, font.From(sans, 13), 10
	p.Legend.TextStyle.Font, p.Legend.Top, p.Legend.Padding = font.From(sans, 10), true, 3
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = font.From(sans, 10), font.From(sans, 10)
		axis.Label.Padding, axis.Tick.Marker = 6, plot.TickerFunc(plainTicks)
	}
	return p
}

// plainTicks drops the minor ticks, and writes 200,000 for 2e+05.
func plainTicks(low, high float64) []plot.Tick {
	ticks := slices.DeleteFunc(plot.DefaultTicks{}.Ticks(low, high), plot.Tick.IsMinor)
	for i := range ticks {
		ticks[i].Label = humanize.Commaf(rounded(ticks[i].Value))
	}
	return ticks
}

func save(p *plot.Plot, height vg.Length, path string) error {
	const margin = 12
	canvas := vgsvg.New(chartWidth, height)
	page := draw.New(canvas)
	page.SetColor(color.White) // a dark page must not show through
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, margin, -margin, margin, -margin))
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	// The font is not embedded. Arial and Helvetica have the same widths.
	text := strings.ReplaceAll(svg.String(), "Liberation Sans", "Liberation Sans,Arial,Helvetica,sans-serif")
	return os.WriteFile(path, []byte(text), 0o644)
}
