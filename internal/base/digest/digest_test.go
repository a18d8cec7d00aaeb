package digest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

type nestedStruct struct {
	Name  string
	Count int
}

type cacheKey struct {
	Text     string
	Number   int
	Byte     uint8
	Ratio    float64
	Flag     bool
	List     []string
	Map      map[string]string
	Struct   nestedStruct
	Items    []nestedStruct
	Stringer lossyStringer

	unexportedText string
	nestedStruct
}

// lossyStringer has a String method that returns the same text for every value.
type lossyStringer int

func (lossyStringer) String() string { return "constant" }

func TestHashValueIncludesEveryField(t *testing.T) {
	keysByField := map[string]cacheKey{
		"Text": {Text: "a"}, "Number": {Number: 1}, "Byte": {Byte: 1}, "Ratio": {Ratio: 1e-20}, "Flag": {Flag: true},
		"List": {List: []string{""}}, "Map": {Map: map[string]string{"": ""}},
		"Struct": {Struct: nestedStruct{Count: 1}},
		"Items":  {Items: []nestedStruct{{}}}, "Stringer": {Stringer: 1}, "unexportedText": {unexportedText: "a"},
		"nestedStruct": {nestedStruct: nestedStruct{Count: 1}},
	}
	fieldsByDigest := map[string]string{HashValue(cacheKey{}): "no field"}
	keyType := reflect.TypeFor[cacheKey]()
	for field := range keyType.Fields() {
		name := field.Name
		fieldDigest := HashValue(keysByField[name])
		if otherField, collides := fieldsByDigest[fieldDigest]; collides {
			t.Errorf("setting %s gives the same digest as setting %s", name, otherField)
		}
		fieldsByDigest[fieldDigest] = name
	}
}

func TestDistinctInputsHaveDistinctDigests(t *testing.T) {
	for name, digests := range map[string][2]string{
		"space within an element":      {HashValue([]string{"a b"}), HashValue([]string{"a", "b"})},
		"element in a different slice": {HashValue([][]string{{"a"}, {}}), HashValue([][]string{{}, {"a"}})},
		"map values":                   {HashValue(map[int]int{1: 1}), HashValue(map[int]int{1: 2})},
		"string boundaries":            {HashStrings("ab", "c"), HashStrings("a", "bc")},
		"string order":                 {HashStrings("a", "b"), HashStrings("b", "a")},
		"empty string":                 {HashStrings(), HashStrings("")},
	} {
		t.Run(name, func(t *testing.T) {
			if digests[0] == digests[1] {
				t.Errorf("both are %s", digests[0])
			}
		})
	}
}

func TestHashValueIgnoresMapInsertionOrder(t *testing.T) {
	ascendingMap := map[int]string{}
	descendingMap := map[int]string{}
	for i := range 100 {
		ascendingMap[i] = "x"
		descendingMap[99-i] = "x"
	}
	if HashValue(ascendingMap) != HashValue(descendingMap) {
		t.Error("map insertion order changes the digest")
	}
}

func TestHashFileMatchesHashBytes(t *testing.T) {
	// want is a prefix of the SHA-256 of "abc". Digests are compared between hosts, so the hash function must not
	// change.
	const want = "ba7816bf8f01cfea414140de"
	path := filepath.Join(t.TempDir(), "file")
	if _, err := HashFile(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("HashFile of a missing file returned %v", err)
	}
	if err := os.WriteFile(path, []byte("abc"), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := HashFile(path)
	if err != nil || got != want || HashBytes([]byte("abc")) != want {
		t.Errorf("HashFile = %s (%v), HashBytes = %s, want %s", got, err, HashBytes([]byte("abc")), want)
	}
}
