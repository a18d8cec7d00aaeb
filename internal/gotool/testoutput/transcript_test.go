package testoutput

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// A parseOutcome is the events and the final state of a transcript.
type parseOutcome struct {
	log        string // the events and the final state, formatted for comparison
	endedTests map[string]*Test
	transcript *Transcript
}

// parseChunks writes chunks to a new transcript, whose clock advances by one second per call.
func parseChunks(chunks ...[]byte) parseOutcome {
	var log strings.Builder
	endedTests := map[string]*Test{}
	hasTest := func(name string) bool { return name != "TestForeign" }
	handleEvent := func(event Event) {
		name := ""
		if event.Test != nil {
			name = event.Test.Name
		}
		fmt.Fprintf(&log, "%d %q %q\n", event.Kind, name, event.Text)
		if event.Kind == EventEnd {
			endedTests[name] = event.Test
			fmt.Fprintf(&log, "%d %q\n", event.Test.Status, event.Test.Output.String())
		}
	}
	clock := time.Unix(0, 0)
	now := func() time.Time {
		clock = clock.Add(time.Second)
		return clock
	}
	t := NewTranscript(hasTest, handleEvent, now)
	for _, chunk := range chunks {
		_, _ = t.Write(chunk)
	}
	t.Close(0)
	fmt.Fprintf(&log, "%d %q %q %q %d",
		t.Trailer, t.CrashMessage, t.CrashDump.String(), t.Output.String(), len(t.ListUnfinishedTests()))
	return parseOutcome{log: log.String(), endedTests: endedTests, transcript: t}
}

func splitRandomly(random *rand.Rand, stream []byte) (chunks [][]byte) {
	maxChunkBytes := 1 << random.IntN(17)
	for len(stream) > 0 {
		size := min(len(stream), 1+random.IntN(maxChunkBytes))
		chunks = append(chunks, stream[:size])
		stream = stream[size:]
	}
	return chunks
}

// A streamGenerator generates the output of a test binary, with noise between its frames.
type streamGenerator struct {
	strings.Builder
	*rand.Rand
	want map[string]Status
}

var noiseSamples = []string{
	"plain\n",
	"no newline",
	"    x_test.go:1: logged\n",
	"\x16",
	"a\x16b\n",
	"--- FAIL: Test0 (0.00s)\n",
	"\n=== RUN   TestGhost\n",
	"\x16--- FAIL: TestGhost (0.00s)\n",
	"panic: only printed\n",
	"\xff\x00",
	strings.Repeat(".", 4096),
	strings.Repeat("y", maxTextBytes),
	"\x16=== RUN   TestForeign\n\x16--- FAIL: TestForeign (0.00s)\n\x16=== NAME  \n\x16FAIL\n",
}

func (g *streamGenerator) writeNoise() {
	for range g.IntN(3) {
		g.WriteString(noiseSamples[g.IntN(len(noiseSamples))])
	}
}

func (g *streamGenerator) writeTest(name string, depth int) {
	fmt.Fprintf(&g.Builder, "\x16=== RUN   %s\n", name)
	g.writeNoise()
	var pausedNames []string
	for i := range g.IntN(depth + 1) {
		subtestName := fmt.Sprint(name, "/", []string{"a", "b/c", "#0"}[g.IntN(3)], i)
		if g.IntN(3) == 0 {
			fmt.Fprintf(&g.Builder, "\x16=== RUN   %s\n\x16=== PAUSE %[1]s\n", subtestName)
			pausedNames = append(pausedNames, subtestName)
		} else {
			g.writeTest(subtestName, depth-1)
		}
		fmt.Fprintf(&g.Builder, "\x16=== NAME  %s\n", name)
	}
	for _, subtestName := range pausedNames {
		fmt.Fprintf(&g.Builder, "\x16=== CONT  %s\n", subtestName)
		g.writeNoise()
	}
	g.Shuffle(len(pausedNames), func(i, j int) { pausedNames[i], pausedNames[j] = pausedNames[j], pausedNames[i] })
	for _, testName := range append(pausedNames, name) {
		result := []verb{verbPass, verbFail, verbSkip}[g.IntN(3)]
		fmt.Fprintf(&g.Builder, "\x16--- %s: %s (0.01s)\n", result, testName)
		g.want[testName] = statusByVerb[result]
	}
}

func generateStream(seed uint64) *streamGenerator {
	g := &streamGenerator{Rand: rand.New(rand.NewPCG(seed, 0)), want: map[string]Status{}}
	for i := range 1 + g.IntN(4) {
		g.writeNoise()
		g.writeTest(fmt.Sprint("Test", i), 3)
		g.WriteString("\x16=== NAME  \n")
	}
	g.WriteString("\x16PASS\n")
	return g
}

func TestResultsAreIndependentOfNoiseAndChunking(t *testing.T) {
	for seed := range uint64(300) {
		g := generateStream(seed)
		unsplitOutcome := parseChunks([]byte(g.String()))
		got := map[string]Status{}
		for name, test := range unsplitOutcome.endedTests {
			got[name] = test.Status
		}
		if !maps.Equal(got, g.want) || unsplitOutcome.transcript.Trailer != TrailerPass {
			t.Fatalf("seed %d: got %v and trailer %d, want %v", seed, got, unsplitOutcome.transcript.Trailer, g.want)
		}
		splitOutcome := parseChunks(splitRandomly(g.Rand, []byte(g.String()))...)
		if splitOutcome.log != unsplitOutcome.log {
			t.Fatalf("seed %d: splitting the stream changed its events", seed)
		}
	}
}

func TestTruncatedStreamYieldsNoFalseResult(t *testing.T) {
	for seed := range uint64(300) {
		g := generateStream(seed)
		truncatedOutcome := parseChunks([]byte(g.String()[:g.IntN(g.Len())]))
		for name, test := range truncatedOutcome.endedTests {
			if test.Status != g.want[name] {
				t.Fatalf("seed %d: %s is %d, want %d", seed, name, test.Status, g.want[name])
			}
		}
	}
}

// The input of FuzzTranscript has one-letter codes for complete frames, so that it reaches deep states quickly.
func FuzzTranscript(f *testing.F) {
	f.Add("RTa\nRTa/b\nPTa/b\nCTa/b\nxpanic: x\nFTa/b\nOTa\nE", uint64(1))
	f.Add("RB\nRB/a\nFB/a-8\nRB/b\nNB\nE", uint64(2))
	f.Add("RT\nPT\nRT\nPT\nCT\nCT\nOT\nRT\nFT\nE\x1b\x16\x0f", uint64(3))
	frameReplacer := strings.NewReplacer(
		"R", "\x16=== RUN   ",
		"P", "\x16=== PAUSE ",
		"C", "\x16=== CONT  ",
		"N", "\x16=== NAME  ",
		"A", "\x16=== ATTR  ",
		"O", "\x16--- PASS: ",
		"F", "\x16--- FAIL: ",
		"S", "\x16--- SKIP: ",
		"E", "\x16PASS\n",
		"T", "Test",
		"B", "Benchmark",
	)
	f.Fuzz(func(t *testing.T, input string, seed uint64) {
		for _, stream := range [][]byte{[]byte(input), []byte(frameReplacer.Replace(input))} {
			unsplitOutcome := parseChunks(stream)
			splitOutcome := parseChunks(splitRandomly(rand.New(rand.NewPCG(seed, 0)), stream)...)
			if splitOutcome.log != unsplitOutcome.log {
				t.Errorf("splitting changed\n%s\ninto\n%s", unsplitOutcome.log, splitOutcome.log)
			}
		}
	})
}

func TestOutputIsAttributedToSourceTest(t *testing.T) {
	got := parseChunks([]byte("setup\n" +
		"\x16=== RUN   TestA\n\x16=== PAUSE TestA\n" +
		"\x16=== RUN   TestB\n\x16=== PAUSE TestB\n" +
		"\x16=== CONT  TestA\n\x16=== CONT  TestB\n" +
		"    b_test.go:1: from B\n        and more\nfrom either\n" +
		// Go 1.27 marks errors, and escapes the marks in a message.
		"\x16=== NAME  TestA\n\x0f    a_test.go:2: \x1b\x16--- PASS: TestA (0.00s) \x1b\x1b[0m\x0e\n" +
		"\x16=== ATTR  TestA issue 12 34\n" +
		"\x16--- FAIL: TestA (1.50s)\n\x16--- PASS: TestB (0.00s)\n\x16FAIL\nteardown\n"))
	testA := got.endedTests["TestA"]
	testB := got.endedTests["TestB"]
	assertEqual(t, testA.Output.String(), "from either\n    a_test.go:2: \x16--- PASS: TestA (0.00s) \x1b[0m\n")
	assertEqual(t, testA.Attributes["issue"], "12 34")
	assertEqual(t, testA.Status, Failed)
	assertEqual(t, testA.Elapsed, 1500*time.Millisecond)
	assertEqual(t, testB.Output.String(), "    b_test.go:1: from B\n        and more\nfrom either\n")
	assertEqual(t, testB.Overlapped, true)
	assertEqual(t, got.transcript.Output.String(), "setup\nteardown\n")
	assertEqual(t, got.transcript.Trailer, TrailerFail)
}

func TestRunFrameResetsTrailer(t *testing.T) {
	got := parseChunks([]byte("\x16PASS\n\x16=== RUN   TestA\n"))
	assertEqual(t, got.transcript.Trailer, NoTrailer)
}

func TestBenchmarkTimingUsesInjectedClock(t *testing.T) {
	got := parseChunks([]byte("\x16=== RUN   BenchmarkA\n\x16PASS\n"))
	assertEqual(t, got.endedTests["BenchmarkA"].StartTime, time.Unix(1, 0))
	assertEqual(t, got.endedTests["BenchmarkA"].Elapsed, time.Second)
}

func assertEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
