package coverage

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func formatProfile(mode string, blocks ...string) string {
	return strings.Join(append([]string{"mode: " + mode}, blocks...), "\n") + "\n"
}

func encodeProfile(t *testing.T, p *Profile) string {
	t.Helper()
	var builder strings.Builder
	if err := p.Write(&builder); err != nil {
		t.Fatal(err)
	}
	return builder.String()
}

func TestAddMergesProfiles(t *testing.T) {
	formatBlock := func(mode, count string) string { return formatProfile(mode, "m/a.go:1.1,2.1 3 "+count) }
	for name, c := range map[string]struct {
		profiles []string
		want     string
	}{
		"no input gives a valid empty profile": {nil, formatProfile("set")},
		"counts are summed": {
			[]string{formatBlock("count", "2"), formatBlock("count", "3")}, formatBlock("count", "5"),
		},
		"set mode caps counts at 1": {
			[]string{formatBlock("set", "1"), formatBlock("set", "1")}, formatBlock("set", "1"),
		},
		"unexecuted block is retained": {
			[]string{formatBlock("set", "0")}, formatBlock("set", "0"),
		},
		"atomic then set gives set mode": {
			[]string{formatBlock("atomic", "4"), formatBlock("set", "0")}, formatBlock("set", "1"),
		},
		"set then atomic gives set mode": {
			[]string{formatBlock("set", "0"), formatBlock("atomic", "4")}, formatBlock("set", "1"),
		},
		"empty profiles are ignored": {
			[]string{"", formatBlock("count", "2"), ""}, formatBlock("count", "2"),
		},
		"truncated profile is ignored": {
			[]string{formatBlock("count", "2"), "mode: set\nm/a.go:1."}, formatBlock("count", "2"),
		},
		"blocks are sorted by file and position": {
			[]string{
				formatProfile("set", "m/b.go:1.1,2.1 1 1", "m/a.go:10.1,11.1 1 1"),
				formatProfile("set", "m/a.go:9.10,9.20 1 0", "m/a.go:9.2,9.30 1 0"),
			},
			formatProfile("set", "m/a.go:9.2,9.30 1 0", "m/a.go:9.10,9.20 1 0",
				"m/a.go:10.1,11.1 1 1", "m/b.go:1.1,2.1 1 1"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			var mergedProfile Profile
			for _, profile := range c.profiles {
				mergedProfile.Add(Parse([]byte(profile)))
			}
			if got := encodeProfile(t, &mergedProfile); got != c.want {
				t.Errorf("got\n%swant\n%s", got, c.want)
			}
		})
	}
}

func TestFilterByPackageExcludesOtherPackages(t *testing.T) {
	packageBlock := "m/a/x.go:1.1,2.1 1 7"
	profile := Parse([]byte(formatProfile("count", packageBlock,
		"m/a/b/x.go:1.1,2.1 1 1", "m/ab/x.go:1.1,2.1 1 1", "m/a.go:1.1,2.1 1 1")))
	if got := encodeProfile(t, profile.FilterByPackage("m/a")); got != formatProfile("count", packageBlock) {
		t.Errorf("got\n%s", got)
	}
}

func TestFormatSummary(t *testing.T) {
	for name, c := range map[string]struct{ profile, want string }{
		"percentage is by statement count": {
			formatProfile("count", "m/a.go:1.1,2.1 2 1", "m/a.go:3.1,4.1 5 0", "m/a.go:5.1,6.1 2 9"),
			"coverage: 44.4% of statements",
		},
		"unexecuted code": {formatProfile("set", "m/a.go:1.1,2.1 2 0"), "coverage: 0.0% of statements"},
		"no statements":   {formatProfile("set", "m/a.go:1.1,2.1 0 1"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Parse([]byte(c.profile)).FormatSummary(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestReadReturnsEmptyProfileForMissingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cover.out")
	if !Read(path).IsEmpty() {
		t.Error("profile of a missing file is not empty")
	}
	if err := os.WriteFile(path, []byte(formatProfile("set", "m/a.go:1.1,2.1 1 0")), 0o600); err != nil {
		t.Fatal(err)
	}
	if Read(path).IsEmpty() {
		t.Error("profile of a valid file is empty")
	}
}

// A failingWriter fails the Write call whose 0-based index is its initial value.
type failingWriter int

func (w *failingWriter) Write(data []byte) (int, error) {
	*w--
	if *w == -1 {
		return 0, io.ErrShortWrite
	}
	return len(data), nil
}

func TestWriteReturnsWriterError(t *testing.T) {
	for lineIndex := range 2 {
		writer := failingWriter(lineIndex)
		err := Parse([]byte(formatProfile("set", "m/a.go:1.1,2.1 1 0"))).Write(&writer)
		if !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("line %d: got %v", lineIndex, err)
		}
	}
}
