//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/report/render"
)

// selectElement returns a JavaScript expression for the first element that matches selector.
func selectElement(selector string) string {
	return fmt.Sprintf("document.querySelector(%q)", selector)
}

// selectText returns a JavaScript expression for the text of the first element that matches selector.
func selectText(selector string) string { return selectElement(selector) + ".innerText" }

const firstRowSelector = "#matrix tbody tr"

// TestHTMLReport shares one browser among its subtests, because starting a browser is slow.
func TestHTMLReport(t *testing.T) {
	t.Parallel()
	requireComponent(t, "chromium")
	b := startBrowser(runFailingProject(t))
	for _, subtest := range []struct {
		name  string
		check func(*browser)
	}{
		{"initial view", checkInitialView}, {"keyboard", checkKeyboard}, {"counts", checkCounts},
		{"search and order", checkSearchAndOrder}, {"links", checkLinks}, {"merged", checkMergedReport},
		{"widths", checkWidths}, {"timeline", checkTimeline}, {"large", checkLargeReport},
		{"differing values", checkDifferingValues}, {"shards in sequence", checkShardsInSequence},
		{"filtered search", checkFilteredSearch}, {"link on mobile", checkLinkOnMobile}, {"tab order", checkTabOrder},
	} {
		t.Run(subtest.name, func(t *testing.T) {
			b.T = t
			b.resize(1200)
			b.open("r.html")
			subtest.check(b)
		})
	}
}

// openReport renders r as HTML, and opens it.
func (b *browser) openReport(r *report.Report) {
	b.must(atomicfile.WriteFile(b.joinPath("changed.html"), render.New(r).WriteHTML))
	b.open("changed.html")
}

func (b *browser) waitForFirstRow(text string) {
	b.Helper()
	b.must(waitUntil("a first row with "+text, func() bool {
		return strings.Contains(b.eval(selectText(firstRowSelector)), text)
	}))
}

func checkInitialView(b *browser) {
	b.expectContains(`document.title`, "FAIL")
	b.expectContains(selectText(firstRowSelector), "./blas TestGemm/f16\t✖ fail")
	b.expectContains(selectText("#matrix"), "./blas TestGemm\tfail in a subtest")
	b.expectContains(selectText("#matrix"), "– skip\nrequires: [cudnn>=9]")
	b.expectContains(selectText("#matrix"), "TestHIPStreams\n//go:build rocm")
	b.expectContains(`document.querySelectorAll(".bar .memory").length > 0`, "true")
	b.expectContains(selectText("#hosts"), "cuda.cc 9.0")
	b.expectContains(`performance.getEntriesByType("resource").length`, "0")

	background := `getComputedStyle(document.body).backgroundColor`
	b.expectContains(background, "255, 255, 255")
	b.call("Emulation.setEmulatedMedia", `{"features":[{"name":"prefers-color-scheme","value":"dark"}]}`)
	b.expectContains(background, "15, 18, 22")
}

// Searching, focusing a row and expanding it need only the keyboard. HTML in test output is escaped.
func checkKeyboard(b *browser) {
	b.press("/", 191, "/")
	b.call("Input.insertText", `{"text":"lookalikes"}`)
	b.expectContains(selectText("#count"), "1 of 1")
	for range 20 {
		if b.eval(`document.activeElement.className`) != "name" {
			b.press("Tab", 9, "")
		}
	}
	b.press("Enter", 13, "\r")
	b.expectContains(selectText(".detail"), "<img src=x onerror=alert(1)>")
	b.expectContains(`document.images.length`, "0")
}

func checkCounts(b *browser) {
	b.expectContains(selectText("#details"), "16 passed, 2 failed, 1 flaky, 1 xfail, 2 skipped, 2 ran on no target")
	for _, c := range []struct{ outcome, filter, count string }{
		{"pass", "Passed", "16"}, {"fail", "Failed", "2"}, {"flaky", "Flaky", "1"}, {"skip", "Skipped", "2"},
	} {
		b.expectContains(selectText(`[value="`+c.filter+`"]`), c.filter+" "+c.count)
		cards := fmt.Sprintf(`[...document.querySelectorAll(".card span.%s")]`, c.outcome)
		b.expectContains(cards+`.reduce((sum, span) => sum + parseInt(span.innerText), 0) == `+c.count, "true")
	}
	b.click(selectElement(`[value="Failed"]`))
	b.expectContains(selectText("#count"), "2 of 2")
	b.click(selectElement(`[value="Ran on no target"]`))
	b.expectContains(selectText("#count"), "2 of 2")
	b.expectContains(selectText("#matrix"), "TestHIPStreams")
}

func checkSearchAndOrder(b *browser) {
	rows := map[string]string{"./shape": "TestStrides", "0.5004883": "f16", "invalid_handle": "TestSync"}
	for query, row := range rows {
		b.search(query)
		b.expectContains(selectText("#count"), "1 of 1")
		b.expectContains(selectText(firstRowSelector), row)
	}
	r := b.loadReport()
	for _, result := range r.Results {
		if result.Test == "TestStrides" {
			result.Seconds = 3600
		}
	}
	b.openReport(r)
	b.click(selectElement("th:last-child .sort"))
	b.expectContains(selectText(firstRowSelector), "TestStrides")
	b.click(selectElement("th:last-child .sort"))
	b.expectContains(selectText(firstRowSelector), "TestGemm/f16")
}

func checkLinks(b *browser) {
	b.search("TestSync")
	b.click(selectElement(".name"))
	link := b.eval(selectElement(".detail a") + ".hash")
	b.expectContains("location.hash", link)
	b.open("r.html" + link)
	b.expectContains(selectText(".detail"), "CUDA_ERROR_INVALID_HANDLE")

	b.click(selectElement(".detail .copy"))
	b.must(waitUntil("the copy", func() bool { return b.eval(selectText(".detail .copy")) == "Copied" }))
	b.eval(selectElement("#search") + ".focus()")
	b.call("Input.dispatchKeyEvent", `{"type":"keyDown","commands":["paste"]}`)
	b.expectContains(selectElement("#search")+".value", "gpurun --targets=cuda -run '^TestSync$' ./stream")
}

func checkMergedReport(b *browser) {
	parts := []report.NamedReport{{Name: "a", Report: b.loadReport()}, {Name: "b", Report: b.loadReport()}}
	for i, part := range parts {
		part.Hosts[0].Name = "host-" + part.Name
		part.Hosts[0].Shard = &report.Shard{Index: i + 1, Count: 2}
	}
	parts[1].Results = []*report.Result{
		{Target: "cpu", Package: "example.com/m/blas", Test: "TestGemm/f64", Outcome: report.Pass},
	}
	r := report.Merge(parts)
	r.Coverage = &report.Coverage{StatementCount: 8, CoveredCount: 3}
	r.Processes[0].Output = "TestMain found no licence\n"
	r.Targets = append(r.Targets,
		report.Target{Name: "mine", IsSelected: true, IsMissing: true, Reason: "no driver", Fix: "install it"})
	r.Benchmarks = []report.Benchmark{{Target: "cpu", Name: "Gemm-2", Unit: "sec/op", Samples: []float64{0.004}}}
	b.openReport(r)
	b.expectContains(selectText(firstRowSelector), "host-a, shard 1/2, Simulated GPU GPU-0000000")
	b.expectContains(selectText("#remarks"), "coverage: 37.5% of statements")
	b.expectContains(selectText("#targets"), "did not run: no driver\nfix: install it")
	b.expectContains(selectText("#outside"), "TestMain found no licence")
	b.expectContains(selectText("#benchmarks"), "Gemm\tsec/op\t4.000m")
	b.search("f64")
	b.expectContains(selectText(firstRowSelector), "not reached")
	b.search("host-a f16")
	b.expectContains(selectText(firstRowSelector), "TestGemm/f16")
}

// No element is clipped or needs horizontal scrolling, in a narrow viewport or with many targets.
func checkWidths(b *browser) {
	r := b.loadReport()
	for i := range 6 {
		name := fmt.Sprint("another-target-", i)
		r.Targets = append(r.Targets, report.Target{Name: name, IsSelected: true, IsAvailable: true})
		r.Results = append(r.Results, &report.Result{
			Target: name, Package: "example.com/m/blas", Test: "TestGemm/f16", Outcome: report.Skip,
			Reason: strings.Repeat("reason", 20),
		})
	}
	const clippedElementsScript = `[...document.querySelectorAll("header *, #matrix *, .controls *")].filter((e) => ` +
		`e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 0)` +
		`.map((e) => e.outerHTML) + "none"`
	for _, width := range []int{360, 800, 1200, 1900} {
		b.resize(width)
		b.openReport(r)
		b.click(selectElement(".name"))
		if clippedElements := b.eval(clippedElementsScript); clippedElements != "none" {
			b.Errorf("at %d pixels, these elements are clipped: %.500s", width, clippedElements)
		}
		b.expectContains(`document.documentElement.scrollWidth <= innerWidth`, "true")
	}
}

// In a one-hour run, each of 400 short processes has a visible, selectable bar.
func checkTimeline(b *browser) {
	r := b.loadReport()
	r.Processes = []report.Process{{Target: "cpu", Package: "long", StartTime: r.StartTime, Seconds: 3600}}
	for i := range 400 {
		startTime := r.StartTime.Add(time.Duration(i) * time.Second)
		r.Processes = append(r.Processes,
			report.Process{Target: "cpu", Package: fmt.Sprint("short", i), StartTime: startTime, Seconds: 0.5})
	}
	b.openReport(r)
	const bars = `[...document.querySelectorAll(".bar")]`
	const areBarsDisjoint = `(boxes => boxes.every((a) => a.width >= 10 && boxes.every((b) => a == b || ` +
		`a.top != b.top || a.right <= b.left || b.right <= a.left)))(` +
		bars + `.map((e) => e.getBoundingClientRect()))`
	b.expectContains(areBarsDisjoint, "true")
	b.click(bars + "[200]")
	b.expectContains(selectText("#picked"), "short199 on cpu")
	b.press("ArrowRight", 39, "")
	b.expectContains(selectText("#picked"), "short200 on cpu")
	for range 5 {
		b.click(selectElement("#zoom-in"))
	}
	b.expectContains(areBarsDisjoint, "true")
	b.expectContains(`new Set(`+bars+`.map((e) => e.style.top)).size`, "2")
	b.click(bars + "[400]")
	b.click(selectElement("#picked button"))
	b.expectContains(selectElement("#search")+".value", "short399")
}

// With 100,000 results, the DOM contains only one page of rows, and a link still opens its row.
func checkLargeReport(b *browser) {
	largeReport := b.loadReport()
	for i := range 100_000 {
		largeReport.Results = append(largeReport.Results, &report.Result{
			Target: "cpu", Package: "example.com/m/blas", Test: fmt.Sprint("TestMany/", i), Outcome: report.Pass,
		})
	}
	b.openReport(largeReport)
	b.expectContains(selectText(firstRowSelector), "✖ fail")
	b.expectContains(`document.querySelectorAll("*").length < 2000`, "true")
	b.search("many/99999")
	b.expectContains(selectText("#count"), "1 of 1")
	b.eval(`location.hash = "package=./blas&test=TestMany/77777"`)
	b.waitForFirstRow("77777")
}

// Both processes exited with status 0, and only the merge found that their values differ.
func checkDifferingValues(b *browser) {
	formatsDir := joinRepoPath("testdata/formats")
	b.run("gpurun", "merge", "--html=values.html",
		formatsDir+"/report-1-values-cpu.json", formatsDir+"/report-1-values-cuda.json")
	b.open("values.html")
	b.expectContains(selectText("#remarks"), "cuda differs from cpu in 1 of 2 comparisons, and agrees in 1, exactly")
	b.expectContains(`[...document.querySelectorAll(".bar")].map((bar) => bar.className).sort().join() + "."`,
		"bar,bar fail.")
	b.click(selectElement(".bar.fail"))
	b.expectContains(selectText("#picked"), "on cuda")
	b.expectContains(selectText("#picked"), "its values differ")
}

// Two shards use one GPU for a minute each, the second a day after the first.
func checkShardsInSequence(b *browser) {
	start := time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)
	var parts []report.NamedReport
	for i := range 2 {
		r := b.loadReport()
		r.StartTime = start.AddDate(0, 0, i)
		r.Hosts[0].StartTime = r.StartTime
		r.Hosts[0].Shard = &report.Shard{Index: i + 1, Count: 2}
		r.Results = nil
		r.Processes = []report.Process{{
			Target: "cuda", Package: "blas", StartTime: r.StartTime, Seconds: 60,
			Devices: []report.DeviceUsage{{ID: r.Hosts[0].Devices[0].ID}},
		}}
		parts = append(parts, report.NamedReport{Name: fmt.Sprint(i), Report: r})
	}
	b.call("Emulation.setTimezoneOverride", `{"timezoneId":"Asia/Tokyo"}`)
	b.call("Emulation.setLocaleOverride", `{"locale":"en-GB"}`)
	b.openReport(report.Merge(parts))
	b.expectContains(selectText("#started"), "Started 4 Mar 2026, 21:00:00 GMT+9")
	b.expectContains(selectText("#hosts"), "Started 5 Mar 2026, 21:00:00 GMT+9")
	b.expectContains(`(([a, b]) => a.right < b.left && a.width > 300 && b.width > 300)(`+
		`[...document.querySelectorAll(".bar")].map((bar) => bar.getBoundingClientRect()))`, "true")
	b.expectContains(selectElement(".gap")+".title", "Nothing ran for 23h59m0s")
	b.expectContains(selectText(".axis"), "24h0m0s")
}

func checkFilteredSearch(b *browser) {
	b.click(selectElement(`[value="Failed"]`))
	b.expectContains(selectElement("#clear-filter")+".hidden", "true")
	b.search("TestStrides")
	b.expectContains(selectText("#count"), "0 of 0")
	b.expectContains(selectText("#filtered-count"), "The filter hides 1 row that matches the search.")
	b.click(selectElement("#clear-filter"))
	b.expectContains(selectText(firstRowSelector), "TestStrides")
	b.expectContains(selectElement("#clear-filter")+".hidden", "true")
}

func checkLinkOnMobile(b *browser) {
	b.call("Emulation.setDeviceMetricsOverride", `{"width":360,"height":640,"deviceScaleFactor":2,"mobile":true}`)
	const isRowAtTop = `Math.abs(document.querySelector("#matrix tbody tr").getBoundingClientRect().top) < 2`
	b.open("r.html#package=.%2Fstream&test=TestSync")
	b.expectContains(selectText(firstRowSelector), "TestSync")
	b.expectContains(isRowAtTop, "true")

	b.eval(`scrollTo(0, 0)`)
	b.eval(`location.hash = "package=./shape&test=TestStrides"`)
	b.waitForFirstRow("TestStrides")
	b.expectContains(isRowAtTop, "true")
}

// The matrix and the timeline are one Tab stop each, however many rows and bars they have.
func checkTabOrder(b *browser) {
	r := b.loadReport()
	for i := range 200 {
		r.Results = append(r.Results,
			&report.Result{Target: "cpu", Package: "many", Test: fmt.Sprint("Test", i), Outcome: report.Pass})
	}
	b.openReport(r)
	const focusedElement = "document.activeElement"
	var classes []string
	for range 25 {
		b.press("Tab", 9, "")
		classes = append(classes, b.eval(focusedElement+".classList[0]"))
		if classes[len(classes)-1] == "name" {
			b.press("ArrowDown", 40, "")
			b.expectContains(focusedElement+".innerText", "TestSync")
		}
		if slices.Contains(classes, "bar") {
			break
		}
	}
	if !slices.Contains(classes, "bar") {
		b.Fatalf("Tab reached the classes %v, and no bar", classes)
	}

	firstLane := b.eval(focusedElement + `.closest(".lane").innerText`)
	b.press("ArrowDown", 40, "")
	if b.eval(focusedElement+`.closest(".lane").innerText`) == firstLane {
		b.Error("ArrowDown stayed in the first lane")
	}
	b.press("ArrowUp", 38, "")
	selectionText := b.eval(selectText("#picked"))
	b.press("Tab", 9, "")
	b.expectContains(focusedElement+".innerText", "Show its package's tests")
	b.expectContains(selectText("#picked"), selectionText)

	b.click(selectElement(`#sections [href="#timeline-title"]`))
	b.press("Tab", 9, "")
	b.expectContains(focusedElement+".id", "zoom-in")
}
