package report

// This file stores the binary values of gputest.Agree in a report. They are concatenated into one byte stream, which is
// stored in chunks as packed_values, an array of base64 strings.
//
// The array can be far larger than memory, so hand-written code streams its strings through fixed-size buffers.
// jsontext is not used for them: it buffers a whole string token of any length, and validates every byte, which base64
// decoding already does.

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gpurun/gpurun/internal/compare/values"
)

const packedValuesKey = "packed_values"

// packedChunkBytes is the decoded size of every string except the last.
const packedChunkBytes = 192 << 10

// packedEncoding has no slash, which some programs would escape when they rewrite a report.
var packedEncoding = base64.URLEncoding

// An extent is a byte range of a file.
type extent struct {
	values.Location
	sizeBytes int64
}

// assignPackedOffsets sets the PackedOffset of each value set that has a DataLocation, and returns the distinct extents
// to write, in order.
func (r *Report) assignPackedOffsets() []extent {
	var extents []extent
	var totalBytes int64
	offsets := map[extent]*int64{}
	for _, v := range AllValueSets(r.Results...) {
		source := extent{Location: v.DataLocation, sizeBytes: v.SizeBytes()}
		if source.File != "" && offsets[source] == nil {
			offsets[source] = new(totalBytes)
			extents = append(extents, source)
			totalBytes += source.sizeBytes
		}
		v.PackedOffset = offsets[source]
	}
	return extents
}

// writePackedValues writes the contents of extents as a JSON array of base64 strings.
func writePackedValues(w io.Writer, extents []extent) error {
	chunk := make([]byte, 0, packedChunkBytes)
	line := []byte("[")
	writeChunk := func(suffix string) error {
		line = append(line, "\n    \""...)
		line = packedEncoding.AppendEncode(line, chunk)
		_, err := w.Write(append(line, suffix...))
		line = line[:0]
		chunk = chunk[:0]
		return err
	}
	writeExtent := func(source extent) error {
		file, err := os.Open(source.File)
		if err != nil {
			return err
		}
		for offset := int64(0); offset < source.sizeBytes && err == nil; {
			if len(chunk) == packedChunkBytes {
				err = writeChunk(`",`)
			}
			readSize := min(int64(packedChunkBytes-len(chunk)), source.sizeBytes-offset)
			byteCount, readErr := file.ReadAt(chunk[len(chunk):][:readSize], source.Offset+offset)
			err = cmp.Or(err, readErr)
			chunk = chunk[:len(chunk)+byteCount]
			offset += int64(byteCount)
		}
		return cmp.Or(err, file.Close())
	}
	for _, source := range extents {
		if err := writeExtent(source); err != nil {
			return err
		}
	}
	return writeChunk("\"\n  ]")
}

// extractPackedValues reads a report from in and decodes its packed values to valuesOut. It returns the JSON text with
// an empty packed_values array, and the number of decoded bytes. It leaves syntax errors to the caller's parser.
func extractPackedValues(in io.Reader, valuesOut io.Writer) (reportJSON []byte, valuesSize int64, err error) {
	var text bytes.Buffer
	decoder := jsontext.NewDecoder(io.TeeReader(in, &text), json.DefaultOptionsV1())
	found, err := seekPackedValues(decoder)
	_, isSyntaxErr := errors.AsType[*jsontext.SyntacticError](err)
	if err != nil && !isSyntaxErr && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	if found {
		// The decoder has read past the "[". Remove those bytes from text, and read them again.
		text.Truncate(int(decoder.InputOffset()))
		arrayReader := bufio.NewReaderSize(io.MultiReader(bytes.NewReader(decoder.UnreadBuffer()), in),
			2*packedChunkBytes)
		valuesSize, err = decodePackedStrings(arrayReader, valuesOut)
		if errors.Is(err, io.EOF) {
			return nil, 0, errTruncated
		}
		if err != nil {
			return nil, 0, err
		}
		in = arrayReader
	}
	_, err = text.ReadFrom(in)
	return text.Bytes(), valuesSize, err
}

// seekPackedValues advances decoder past the "[" of the top-level member packed_values, and reports whether it exists.
func seekPackedValues(decoder *jsontext.Decoder) (found bool, err error) {
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() != jsontext.KindBeginObject {
		return false, err
	}
	for {
		token, err = decoder.ReadToken()
		if err != nil || token.Kind() == jsontext.KindEndObject {
			return false, err
		}
		if token.String() == packedValuesKey && decoder.PeekKind() == jsontext.KindBeginArray {
			_, err = decoder.ReadToken()
			return err == nil, err
		}
		if err := decoder.SkipValue(); err != nil {
			return false, err
		}
	}
}

// decodePackedStrings decodes comma-separated base64 strings to valuesOut, and leaves the first other token unread. A
// string that exceeds the buffer of in is an error.
func decodePackedStrings(in *bufio.Reader, valuesOut io.Writer) (totalBytes int64, err error) {
	var chunk []byte
	for {
		nextByte, err := in.ReadByte()
		switch {
		case err != nil:
			return totalBytes, err
		case bytes.IndexByte([]byte(" \t\r\n,"), nextByte) >= 0:
			continue
		case nextByte != '"':
			return totalBytes, in.UnreadByte()
		}
		encodedChunk, err := in.ReadSlice('"')
		if errors.Is(err, io.EOF) {
			return totalBytes, err
		}
		if err == nil {
			chunk, err = packedEncoding.AppendDecode(chunk[:0], encodedChunk[:len(encodedChunk)-1])
		}
		if err != nil {
			return totalBytes, fmt.Errorf("is corrupt: cannot decode packed_values: %w", err)
		}
		if _, err := valuesOut.Write(chunk); err != nil {
			return totalBytes, fmt.Errorf("cannot be unpacked: %w", err)
		}
		totalBytes += int64(len(chunk))
	}
}

// resolvePackedOffsets converts each PackedOffset to a DataLocation in the file at path, which holds the sizeBytes
// bytes of the decoded packed_values.
func (r *Report) resolvePackedOffsets(path string, sizeBytes int64) error {
	for result, v := range AllValueSets(r.Results...) {
		if v.PackedOffset == nil {
			continue
		}
		if !v.IsValid() || *v.PackedOffset < 0 || *v.PackedOffset > sizeBytes-v.SizeBytes() {
			return fmt.Errorf("is corrupt: the values of %s are not within packed_values", result.Test)
		}
		v.DataLocation = values.Location{File: path, Offset: *v.PackedOffset}
	}
	return nil
}
