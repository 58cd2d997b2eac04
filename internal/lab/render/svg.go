package render

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/trace"
	"github.com/tomcast/tomcast/tomcast/order"
)

// The diagram has its own background, so it is legible on any page. Colors are
// attributes, which the web page's style sheet overrides by class.
const (
	backgroundColor, textColor, mutedColor, borderColor = "#fffefb", "#1c2430", "#566070", "#c9ced6"
	blue, green, amber, red                             = "#1d5bbf", "#16713d", "#965200", "#b3261e"
)

const (
	margin       = 20
	markerRadius = 11 // half the height of an event's mark
)

// DrawDiagram returns the run's space-time diagram as SVG, with its title, legend and outcome.
func DrawDiagram(t *trace.Trace) string {
	d := newDiagram(t, layout{top: 52, laneGap: 124, labelHeight: 58, maxNameWidth: math.MaxInt})
	d.width = max(d.width, 640, estimateTextWidth(t.Title, 19)+2*margin)
	d.drawText(margin, 32, "title", textColor, `font-size="17" font-weight="600"`, t.Title)
	d.drawText(margin, 50, "faint", mutedColor, "", t.Setting)
	d.drawLanes()
	y := d.height + 20
	for _, line := range wrapLines(t.Outcome.Summary, (d.width-2*margin)/8) {
		d.drawText(margin, y, "", textColor, `font-size="13" font-weight="600"`, line)
		y += 19
	}
	d.drawLegend(y + 4)
	d.height = y + 24
	return d.formatDocument()
}

// DrawInteractiveDiagram returns only the lanes, for the web page. data-step is the step
// at which an element appears, and data-end the step at which a message arrives or is dropped.
func DrawInteractiveDiagram(t *trace.Trace) string {
	// Three lanes and the processes' queues must fit on a screen 720 pixels high. With
	// more lanes, labels can face each other between two of them.
	laneGap := 100
	if len(t.Processes) == 3 {
		laneGap = 74
	}
	d := newDiagram(t, layout{laneGap: laneGap, labelHeight: 48, maxNameWidth: 13})
	d.width = max(d.width, 1000) // so that the lanes fill the screen
	d.drawLanes()
	return d.formatDocument()
}

// layout holds the dimensions in which the two kinds of diagram differ.
type layout struct {
	top          int // height of the title
	laneGap      int
	labelHeight  int // above the first lane and below the last
	maxNameWidth int // in characters; longer process names are truncated
}

type diagram struct {
	strings.Builder
	layout
	run           *trace.Trace
	left          int
	width, height int
	slotCenters   []int // the middle of each slot
}

func newDiagram(t *trace.Trace, dimensions layout) *diagram {
	d := &diagram{run: t, layout: dimensions, left: 60, slotCenters: make([]int, t.SlotCount())}
	for _, p := range t.Processes {
		d.left = max(d.left, margin+estimateTextWidth(d.truncateName(p.Name), 12)+10)
	}
	widths := make([]int, len(d.slotCenters))
	for _, e := range t.Events {
		note, _, _ := selectAnnotation(e)
		widths[e.Slot] = max(widths[e.Slot], 54, estimateTextWidth(e.Text(), 13), estimateTextWidth(note, 12))
	}
	d.width = d.left
	for i, w := range widths {
		d.slotCenters[i] = d.width + w/2 + 4
		d.width += w + 10
	}
	d.width += 2 * margin
	d.height = d.laneY(clock.ProcessID(len(t.Processes))) + d.labelHeight
	return d
}

func (d *diagram) truncateName(name string) string { return text.Snip(name, d.maxNameWidth, "…") }

// estimateTextWidth overestimates, because the viewer chooses the font.
func estimateTextWidth(s string, size int) int { return text.StringWidth(s) * size * 59 / 100 }

func (d *diagram) laneY(p clock.ProcessID) int { return d.top + d.labelHeight + int(p-1)*d.laneGap }

func (d *diagram) printf(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

func (d *diagram) drawText(x, y int, class, color, attributes, s string) {
	if s != "" {
		d.printf(`<text x="%d" y="%d" class="%s" fill="%s" %s>%s</text>`, x, y, class, color, attributes, html.EscapeString(s))
	}
}

func (d *diagram) formatDocument() string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" role="img" `+
		`aria-label="%s" font-family="system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif" font-size="12">`+"\n"+
		`<rect class="paper" x="0.5" y="0.5" width="%d" height="%d" rx="10" fill="%s" stroke="%s"/>`+"\n%s</svg>\n",
		d.width, d.height, html.EscapeString("Space-time diagram. "+d.run.Title), d.width-1, d.height-1, backgroundColor, borderColor, d.String())
}

func (d *diagram) drawLanes() {
	for _, p := range d.run.Processes {
		d.printf(`<path class="lane" d="M%d %dH%d" stroke="%s" stroke-width="2"/>`, d.left, d.laneY(p.ID), d.width-margin, borderColor)
	}
	ends := map[trace.Copy]trace.Event{}
	for _, e := range d.run.Events {
		if e.Kind == trace.Receive {
			ends[trace.Copy{Message: e.Message, To: e.Process}] = e
		}
		for _, c := range e.Lost {
			ends[c] = e
		}
	}
	for _, e := range d.run.Events {
		for _, to := range e.To {
			d.drawMessage(e, to, ends[trace.Copy{Message: e.Message, To: to}])
		}
	}
	for _, e := range d.run.Events {
		d.drawEvent(e)
	}
	d.printf(`<g class="names"><rect class="backing" x="2" y="%d" width="%d" height="%d" fill="none"/>`, d.top+4, d.left-4, d.height-d.top-8)
	for _, p := range d.run.Processes {
		d.drawText(margin, d.laneY(p.ID)+2, "", textColor, `font-size="17" font-weight="700"`, fmt.Sprint("P", p.ID))
		d.drawText(margin, d.laneY(p.ID)+18, "faint", mutedColor, "", d.truncateName(p.Name))
	}
	d.printf(`</g>`)
}

// drawMessage draws one copy of a message. One that never arrived stops short of its
// lane: with a cross if it was dropped, and with an arrowhead if the run ended.
func (d *diagram) drawMessage(send trace.Event, to clock.ProcessID, end trace.Event) {
	direction := cmp.Compare(to, send.Process)
	x1, y1 := d.slotCenters[send.Slot]+6, d.laneY(send.Process)+direction*markerRadius
	x2, y2 := d.slotCenters[max(end.Slot, send.Slot)]-6, d.laneY(to)-direction*(markerRadius+1)
	receiveStep := scenario.Step{Action: scenario.ActionReceive, Process: to, From: send.Process, Number: send.Message.Number}
	if end.Kind != trace.Receive {
		x2, y2 = max(x1+(x2-x1)*2/3, x1+30), y1+(y2-y1)*2/3
	}
	if direction == 0 { // a student's process may send to itself
		x2 -= 14
		y1 += 7
		y2 += 7
	}
	d.printf(`<g class="message" data-step="%d" data-end="%d" data-receive-step="%s"><title>%s</title>`,
		send.Step, end.Step, receiveStep, html.EscapeString(fmt.Sprintf("%s, from P%d to P%d", send.Label, send.Process, to)))
	lost := len(end.Lost) > 0
	d.drawArrow(x1, y1, x2, y2, send.Message.Update, !lost)
	d.printf(`<path class="click-target" d="M%d %dL%d %d"/>`, x1, y1, x2, y2) // an invisible click target for the web page
	if lost {
		d.printf(`<g class="lost">`)
		d.drawCross(x2, y2, 5)
		d.drawText(x2+9, y2+4, "bad", red, "", "lost")
		d.printf(`</g>`)
	}
	d.printf(`</g>`)
}

func (d *diagram) drawArrow(x1, y1, x2, y2 int, isUpdate, hasHead bool) {
	class, color := "ack", mutedColor
	stroke := `stroke-width="1.4" stroke-dasharray="5 4"`
	if isUpdate {
		class, color = "update", blue
		stroke = `stroke-width="2.2"`
	}
	d.printf(`<path class="wire %s" d="M%d %dL%d %d" stroke="%s" %s/>`, class, x1, y1, x2, y2, color, stroke)
	if hasHead {
		degrees := math.Atan2(float64(y2-y1), float64(x2-x1)) * 180 / math.Pi
		d.printf(`<path class="head %s" d="M2 0l-11 4.5v-9z" transform="translate(%d %d) rotate(%.0f)" fill="%s"/>`, class, x2, y2, degrees, color)
	}
}

func (d *diagram) drawCross(x, y, r int) {
	d.printf(`<path class="cross" d="M%d %dl%d %[3]dm0 -%[3]dl-%[3]d %[3]d" stroke="%s" stroke-width="3" stroke-linecap="round"/>`, x-r, y-r, 2*r, red)
}

func (d *diagram) drawDelivery(x, y int) {
	d.printf(`<path class="delivery" d="M%d %dl10 10l-10 10l-10-10z" fill="%s"/>`, x, y-10, green)
}

func (d *diagram) drawClockLabel(x, y int, s string) {
	w := estimateTextWidth(s, 12) + 16
	d.printf(`<rect class="stamp" x="%d" y="%d" width="%d" height="%d" rx="%d" fill="%s" stroke="%s" stroke-width="1.4"/>`,
		x-w/2, y-markerRadius, w, 2*markerRadius, markerRadius, backgroundColor, textColor)
	d.drawText(x, y+4, "reading", textColor, `text-anchor="middle" font-weight="600"`, s)
}

func (d *diagram) drawEvent(e trace.Event) {
	x, y := d.slotCenters[e.Slot], d.laneY(e.Process)
	d.printf(`<g class="event" data-step="%d"><title>%s</title>`, e.Step, html.EscapeString(formatEventLine(e)))
	switch {
	case e.Kind == trace.Deliver:
		d.drawDelivery(x, y)
	case e.Kind == trace.Crash:
		d.drawCross(x, y, 8)
	case e.ClockLabel() == "":
		d.printf(`<rect class="bar" x="%d" y="%d" width="6" height="%d" fill="%s"/>`, x-3, y-markerRadius, 2*markerRadius, textColor)
	default:
		d.drawClockLabel(x, y, e.ClockLabel())
	}

	// Labels go on the side without arrows, and have an outline in case an arrow crosses them.
	note, class, color := selectAnnotation(e)
	labelY := y - 19
	if note != "" {
		labelY -= 15
	}
	isBottomLane := int(e.Process) == len(d.run.Processes) && e.Process > 1
	if isBottomLane || e.Kind == trace.Receive && e.Message.From < e.Process {
		labelY = y + 28
	}
	d.printf(`<g class="labels" text-anchor="middle" stroke="%s" stroke-width="4" stroke-linejoin="round" paint-order="stroke">`, backgroundColor)
	d.drawText(x, labelY, "", textColor, `font-size="13"`, e.Text())
	d.drawText(x, labelY+15, class, color, `font-weight="600"`, note)
	d.printf(`</g></g>`)
}

// selectAnnotation returns the one detail of an event that fits in the diagram.
func selectAnnotation(e trace.Event) (note, class, color string) {
	var held, conditions []string
	for _, a := range e.Acks {
		if a.Condition == order.Withheld.String() {
			held = append(held, a.Update)
		} else if !e.Message.Update || len(e.Acks) > 1 {
			conditions = append(conditions, a.Condition)
		}
	}
	switch {
	case e.Balance != "":
		return e.Balance, "good", green
	case held != nil:
		return "ack(" + strings.Join(held, ",") + ") held", "warn", amber
	case e.Kind == trace.Issue && len(e.Notes) > 0:
		return strings.TrimPrefix(e.Notes[0], "add "), "faint", mutedColor
	}
	return strings.Join(conditions, ", "), "note", blue
}

func (d *diagram) drawLegend(y int) {
	x := margin
	drawEntry := func(width int, meaning string) {
		d.drawText(x+width+8, y+4, "faint", mutedColor, "", meaning)
		x += width + estimateTextWidth(meaning, 12) + 28
	}
	d.drawClockLabel(x+18, y, "3.1")
	drawEntry(37, "clock 3 at P1")
	d.drawArrow(x, y, x+36, y, true, true)
	drawEntry(38, "update")
	d.drawArrow(x, y, x+36, y, false, true)
	drawEntry(38, "ack")
	d.drawDelivery(x+10, y)
	drawEntry(20, "delivery")
}
