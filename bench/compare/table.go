package main

import (
	"slices"

	"github.com/tomcast/tomcast/bench/report"
)

const cpuHeader = "CPU per message per node"

// formatReport has one table against the peers, and one against tomcast itself.
func formatReport(rows []row, rs results) string {
	peerHeader := []string{"Workload", "tomcast", cpuHeader}
	for _, peer := range peers {
		peerHeader = append(peerHeader, peer.title, "Ratio")
	}
	var peerRows, selfRows [][]string
	for _, r := range rows {
		cells := []string{r.title, rs.formatValue(r.metric, r.trials...), rs.formatValue(cpuPerMessage, r.trials...)}
		switch {
		case len(r.references) == 0:
			selfRows = append(selfRows, append(cells, "", ""))
		case !r.hasPeers():
			ref := r.references[0]
			against := rs.formatValue(r.metric, ref.trial) + " with " + ref.label
			selfRows = append(selfRows, append(cells, against, rs.formatRatio(r.metric, r.trials, ref.trial)))
		default:
			peerRows = append(peerRows, append(cells, rs.formatPeers(r)...))
		}
	}
	selfHeader := []string{"Workload", "tomcast", cpuHeader, "Against", "Ratio"}
	return report.FormatTable(peerHeader, peerRows) + report.FormatTable(selfHeader, selfRows)
}

func (rs results) formatPeers(r row) (cells []string) {
	for _, peer := range peers {
		i := slices.IndexFunc(r.references, func(ref reference) bool { return ref.system == peer })
		if i < 0 {
			cells = append(cells, "", "")
			continue
		}
		peerTrial := r.references[i].trial
		cells = append(cells, rs.formatValue(r.metric, peerTrial), rs.formatRatio(r.metric, r.trials, peerTrial))
	}
	return cells
}

// formatBaselineReport compares this build of tomcast with the baseline build.
func formatBaselineReport(rows []row, rs results) string {
	var lines [][]string
	for _, r := range rows {
		baseline := r.listBaselineTrials()
		cells := []string{r.title}
		for _, m := range []*metric{r.metric, cpuPerMessage} {
			cells = append(cells, rs.formatValue(m, r.trials...), rs.formatValue(m, baseline...), rs.formatRatio(m, r.trials, baseline...))
		}
		lines = append(lines, append(cells, rs.formatPairRange(r)))
	}
	header := []string{"Workload", "This build", "Baseline", "Ratio", cpuHeader, "Baseline", "Ratio", "CPU ratio of single pairs"}
	return report.FormatTable(header, lines)
}

// formatPairRange shows the noise: the lowest and highest CPU ratio of two adjacent runs.
func (rs results) formatPairRange(r row) string {
	var ratios []float64
	for _, t := range r.trials {
		current := rs.values(cpuPerMessage, t)
		baseline := rs.values(cpuPerMessage, t.onBaseline())
		for i := range min(len(current), len(baseline)) {
			ratios = append(ratios, current[i]/baseline[i])
		}
	}
	if ratios == nil {
		return ""
	}
	return report.FormatRatio(slices.Min(ratios)) + " to " + report.FormatRatio(slices.Max(ratios))
}

func (rs results) formatValue(m *metric, trials ...trial) string {
	if slices.ContainsFunc(trials, func(t trial) bool { return rs.failed[t] != nil }) {
		return "**failed**"
	}
	if value, ok := rs.findWorstMedian(m, trials...); ok {
		return m.format(value)
	}
	return ""
}

func (rs results) formatRatio(m *metric, numerator []trial, denominator ...trial) string {
	a, hasA := rs.findWorstMedian(m, numerator...)
	b, hasB := rs.findWorstMedian(m, denominator...)
	if !hasA || !hasB {
		return ""
	}
	return report.FormatRatio(a / b)
}
