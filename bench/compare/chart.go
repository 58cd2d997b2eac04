package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	columns     = 3
	margin      = 20
	panelWidth  = 370
	panelHeight = 108
	barsTop     = 80
	barLength   = 280
	barPitch    = 16
)

// These remain distinguishable with the common kinds of color blindness.
var colors = map[system]string{tomcast: "#0072b2", etcd: "#e69f00", recycled: "#f3d38a", hashicorp: "#8a8f98"}

// drawChart draws the rows that have a peer, as one panel of bars each.
func drawChart(rows []row, rs results) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.hasPeers() })
	width := 2*margin + columns*panelWidth
	height := barsTop + (len(rows)+columns-1)/columns*panelHeight
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif" font-size="11" fill="#1f2328">`+"\n", width, height)
	fmt.Fprintln(&b, `<title>tomcast and two Raft libraries under each workload</title><rect width="100%" height="100%" fill="#fff"/>`)
	drawText(&b, margin, 26, `font-size="15" font-weight="bold"`, "Three nodes over loopback TCP, 4096 messages in flight unless stated. Each panel has its own scale.")
	x := margin
	for _, s := range append([]system{tomcast}, peers...) {
		drawBar(&b, x, 40, 14, s, s.title)
		x += 50 + 6*len(s.title)
	}
	for i, r := range rows {
		drawPanel(&b, margin+i%columns*panelWidth, barsTop+i/columns*panelHeight, r, rs)
	}
	return b.String() + "</svg>\n"
}

func drawPanel(b *strings.Builder, x, y int, r row, rs results) {
	type measurement struct {
		system
		value float64
	}
	var bars []measurement
	var maxValue float64
	add := func(s system, trials ...trial) {
		if value, ok := rs.findWorstMedian(r.metric, trials...); ok {
			bars = append(bars, measurement{s, value})
			maxValue = max(maxValue, value)
		}
	}
	add(tomcast, r.trials...)
	for _, ref := range r.references {
		add(ref.system, ref.trial)
	}
	drawText(b, x, y, `font-weight="bold"`, r.title)
	for i, m := range bars {
		label := r.metric.format(m.value)
		drawBar(b, x, y+8+i*barPitch, max(1, int(barLength*m.value/maxValue)), m.system, label)
	}
	if !r.metric.higherIsBetter {
		drawText(b, x, y+18+len(bars)*barPitch, `fill="#59636e" font-style="italic"`, "shorter is better")
	}
}

func drawBar(b *strings.Builder, x, y, length int, s system, label string) {
	fmt.Fprintf(b, `<rect x="%d" y="%d" width="%d" height="13" fill="%s"/>`, x, y, length, colors[s])
	drawText(b, x+length+5, y+10, "", label)
}

func drawText(b *strings.Builder, x, y int, attributes, content string) {
	fmt.Fprintf(b, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(content))
}
