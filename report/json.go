package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gpurun/gpurun/internal/base/fsutil"
)

// WriteJSON writes r in the stored format. Each result and process is one line, so that a large report needs no large
// buffer and can be searched with grep. It sets the PackedOffset of every value set.
func (r *Report) WriteJSON(w io.Writer) error {
	extents := r.assignPackedOffsets()
	header := *r
	header.Processes, header.Results = nil, nil
	headerJSON, err := json.MarshalIndent(header, "", "  ")
	if err != nil {
		return err
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(headerJSON))
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}

	// The delimiters are written by hand: a jsontext.Encoder applies one whitespace style to a whole value, so it
	// cannot write compact elements in an indented array. Flush returns any write error.
	out := bufio.NewWriterSize(w, 64<<10)
	for delimiter := "{"; decoder.PeekKind() != jsontext.KindEndObject; delimiter = "," {
		name, value, err := readMember(decoder)
		if err != nil {
			return err
		}
		writeMemberName(out, delimiter, name)
		switch name {
		case "processes":
			err = writeArrayLines(out, r.Processes)
		case "results":
			err = writeArrayLines(out, r.Results)
		default:
			_, err = out.Write(value)
		}
		if err != nil {
			return err
		}
	}
	if len(extents) > 0 {
		writeMemberName(out, ",", packedValuesKey)
		if err := writePackedValues(out, extents); err != nil {
			return err
		}
	}
	_, _ = out.WriteString("\n}\n")
	return out.Flush()
}

// readMember reads the next member of an object. value is valid until the next call on decoder.
func readMember(decoder *jsontext.Decoder) (name string, value jsontext.Value, err error) {
	nameToken, err := decoder.ReadToken()
	if err != nil {
		return "", nil, err
	}
	name = nameToken.String()
	value, err = decoder.ReadValue()
	return name, value, err
}

// writeMemberName starts a member of the top-level object. name must need no escaping.
func writeMemberName(out *bufio.Writer, delimiter, name string) {
	_, _ = out.WriteString(delimiter + "\n  \"" + name + "\": ")
}

// elementOptions keeps the v1 semantics that define the stored format: omitempty omits false and 0, a nil slice is
// null, map keys are sorted, and invalid UTF-8 is replaced with U+FFFD.
var elementOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// writeArrayLines writes elements as a JSON array with one compact element per line.
func writeArrayLines[T Process | *Result](out *bufio.Writer, elements []T) error {
	_ = out.WriteByte('[')
	for i, element := range elements {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.WriteString("\n    ")
		if err := jsonv2.MarshalWrite(out, element, elementOptions); err != nil {
			return err
		}
	}
	_, err := out.WriteString("\n  ]")
	return err
}

// Load reads the report at path, which this or an earlier release wrote. It discards the binary values of
// gputest.Agree, but keeps their comparison results.
func Load(path string) (*Report, error) {
	file, err := fsutil.OpenTextFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r, err := Read(file, nil)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return r, nil
}

// Read is like Load, but reads from in. If valuesFile is not nil, Read decodes the binary values into it; it must be
// empty, and must exist as long as the report is in use. Error messages are phrased to follow a file name.
func Read(in io.Reader, valuesFile *os.File) (*Report, error) {
	valuesOut, valuesPath := io.Discard, ""
	if valuesFile != nil {
		valuesOut, valuesPath = valuesFile, valuesFile.Name()
	}
	reportJSON, valuesSize, err := extractPackedValues(in, valuesOut)
	if err != nil {
		return nil, err
	}
	r, err := parseReport(reportJSON)
	if err != nil {
		return nil, err
	}
	if err := r.resolvePackedOffsets(valuesPath, valuesSize); err != nil {
		return nil, err
	}
	if !r.OK && r.Verdict() == Passed {
		return nil, errors.New(`is corrupt: "ok" is false, but it contains no failure`)
	}
	return r, nil
}

var errTruncated = errors.New("is truncated: unexpected end of JSON input")

// parseReport uses v1 semantics, so that names stay case-insensitive, and duplicate names and invalid UTF-8 stay
// accepted.
func parseReport(data []byte) (*Report, error) {
	r := &Report{}
	// The v1 error semantics cost an extra pass over data, so they are used only to diagnose a failure. They continue
	// after a type error, which detects a newer schema in any member order.
	err := jsonv2.Unmarshal(data, r, json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))
	if err != nil {
		r = &Report{}
		err = json.Unmarshal(data, r)
	}
	syntaxErr, isSyntaxErr := errors.AsType[*json.SyntaxError](err)
	switch {
	case r.Schema > Schema:
		return nil, fmt.Errorf("has schema %d, and this gpurun reads up to %d; upgrade gpurun", r.Schema, Schema)
	case isSyntaxErr && syntaxErr.Offset >= int64(len(data)):
		return nil, errTruncated
	case err != nil:
		return nil, fmt.Errorf("is not a gpurun report (from --report): %w", err)
	case r.Schema < 1 || r.Results == nil || r.Targets == nil:
		return nil, errors.New("is not a gpurun report (from --report): it lacks schema, targets or results")
	}
	return r, r.validateResults()
}

// validateResults returns an error for the first invalid result. It marks each target that has a result as active.
func (r *Report) validateResults() error {
	for i, result := range r.Results {
		if result == nil || !slices.Contains(outcomesBySeverityRank, result.Outcome) {
			return fmt.Errorf("is corrupt: result %d has no valid outcome", i+1)
		}
		if slices.ContainsFunc(result.Attempts, func(a Attempt) bool { return slices.Contains(a.Values, nil) }) {
			return fmt.Errorf("is corrupt: result %d has a null element in values", i+1)
		}
		index := r.findTargetIndex(result.Target)
		if index < 0 {
			return fmt.Errorf("is corrupt: result %d is for the unlisted target %q", i+1, result.Target)
		}
		r.Targets[index].IsSelected = true
		r.Targets[index].IsAvailable = true
	}
	return nil
}
