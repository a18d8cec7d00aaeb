//go:build linux

package main

import (
	"fmt"
	"strings"
)

// printHeader prints the header of a Markdown table.
func printHeader(cells ...string) {
	fmt.Println()
	printRow(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func formatSeconds(seconds float64) string { return fmt.Sprintf("%.2f s", seconds) }

func formatMilliseconds(seconds float64) string { return fmt.Sprintf("%.1f ms", 1000*seconds) }

func formatRatio(numerator, denominator float64) string {
	return fmt.Sprintf("%.2fx", numerator/denominator)
}

// formatComparison formats otherSeconds and its ratio to gpurunSeconds.
func formatComparison(otherSeconds, gpurunSeconds float64) string {
	return formatSeconds(otherSeconds) + " (" + formatRatio(otherSeconds, gpurunSeconds) + ")"
}

func formatTimeAndMemory(seconds float64, peakMiB int64) string {
	return fmt.Sprintf("%s, %d MiB", formatSeconds(seconds), peakMiB)
}
