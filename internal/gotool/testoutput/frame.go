package testoutput

import (
	"bytes"
	"strconv"
	"strings"
	"time"
)

// A verb is the keyword of a status line.
type verb string

const (
	verbRun       verb = "RUN"
	verbPause     verb = "PAUSE"
	verbCont      verb = "CONT"
	verbName      verb = "NAME"
	verbAttr      verb = "ATTR"
	verbArtifacts verb = "ARTIFACTS"
	verbPass      verb = "PASS"
	verbFail      verb = "FAIL"
	verbSkip      verb = "SKIP"
	verbBench     verb = "BENCH"
)

// statusByVerb has the verbs that report a test's result.
var statusByVerb = map[verb]Status{verbPass: Passed, verbFail: Failed, verbSkip: Skipped}

// A frame is a status line of package testing, such as "--- PASS: TestX (0.01s)".
type frame struct {
	verb    verb
	name    string
	suffix  string // the text after name
	elapsed time.Duration
	trailer Trailer // set instead of the other fields for the bare PASS or FAIL that ends m.Run
}

func (f frame) isResult() bool {
	return f.verb == verbPass || f.verb == verbFail || f.verb == verbSkip
}

func parseFrame(line []byte) (frame, bool) {
	line, isComplete := bytes.CutSuffix(line, []byte("\n"))
	if !isComplete {
		return frame{}, false
	}
	text := string(line)
	switch text {
	case "PASS":
		return frame{trailer: TrailerPass}, true
	case "FAIL":
		return frame{trailer: TrailerFail}, true
	}
	if update, found := strings.CutPrefix(text, "=== "); found {
		return parseUpdate(update)
	}
	if result, found := strings.CutPrefix(strings.TrimLeft(text, " "), "--- "); found {
		return parseResult(result)
	}
	return frame{}, false
}

// parseUpdate parses the text after "=== ", such as "RUN TestX".
func parseUpdate(text string) (frame, bool) {
	verbText, text, _ := strings.Cut(text, " ")
	name, suffix, _ := strings.Cut(strings.TrimLeft(text, " "), " ")
	f := frame{verb: verb(verbText), name: name, suffix: suffix}
	switch f.verb {
	case verbRun, verbPause, verbCont:
		return f, name != "" && suffix == ""
	case verbName, verbAttr, verbArtifacts:
		return f, true
	}
	return frame{}, false
}

// parseResult parses the text after "--- ", such as "PASS: TestX (0.01s)".
func parseResult(text string) (frame, bool) {
	const maxSeconds = 1e9 // Larger values could overflow a time.Duration.
	verbText, text, _ := strings.Cut(text, ": ")
	name, suffix, _ := strings.Cut(text, " ")
	f := frame{verb: verb(verbText), name: name, suffix: suffix}
	seconds, err := strconv.ParseFloat(strings.Trim(suffix, "(s)"), 64)
	if err == nil && seconds >= 0 && seconds < maxSeconds {
		f.elapsed = time.Duration(seconds * float64(time.Second))
	}
	return f, name != "" && (f.isResult() || f.verb == verbBench)
}
