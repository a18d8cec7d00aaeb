package console

import (
	"fmt"
	"strings"
	"time"

	"github.com/gpurun/gpurun/report"
)

// BriefFormat is the format for a run with too many packages for one screen. It is pkgname with most lines omitted.
const BriefFormat = "brief"

// maxPkgnameUnits is the maximum unit count for which the default format prints one line per unit.
const maxPkgnameUnits = 12

// SelectDefaultFormat returns the default format for a run of unitCount units.
func SelectDefaultFormat(unitCount int) string {
	if unitCount > maxPkgnameUnits {
		return BriefFormat
	}
	return "pkgname"
}

const (
	maxFailedLines = 8
	// keepaliveInterval is the idle time after which a line is always printed, because some CI systems kill a job that
	// has no output.
	keepaliveInterval = time.Minute
)

// A packageStatus is the status of a package across its finished targets. A greater value takes precedence.
type packageStatus int

const (
	statusNoTests packageStatus = iota
	statusPassed
	statusFailed
)

type briefFilter struct {
	statusByPackage    map[string]packageStatus
	failedPackageCount int
	lastLineTime       time.Time
}

// recordPackageResult records a PackageEnded event and reports whether to print its line.
func (b *briefFilter) recordPackageResult(event report.Event, ranTests bool) bool {
	status := statusNoTests
	switch {
	case event.PackageResult.Failed:
		status = statusFailed
	case ranTests:
		status = statusPassed
	}
	isFirstFailure := status == statusFailed && b.statusByPackage[event.Package] != statusFailed
	b.statusByPackage[event.Package] = max(b.statusByPackage[event.Package], status)
	if isFirstFailure {
		b.failedPackageCount++
	}
	if isFirstFailure && b.failedPackageCount <= maxFailedLines || time.Since(b.lastLineTime) > keepaliveInterval {
		b.lastLineTime = time.Now()
		return true
	}
	return false
}

func (b *briefFilter) formatTotals() string {
	counts := map[packageStatus]int{}
	for _, status := range b.statusByPackage {
		counts[status]++
	}
	parts := []string{fmt.Sprint(counts[statusPassed], " passed")}
	if counts[statusFailed] > 0 {
		parts = append(parts, fmt.Sprint(counts[statusFailed], " failed"))
	}
	if counts[statusNoTests] > 0 {
		parts = append(parts, fmt.Sprint(counts[statusNoTests], " ran no test"))
	}
	return "Packages: " + strings.Join(parts, ", ")
}
