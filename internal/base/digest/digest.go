// Package digest computes content hashes of values and files.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"
)

// HashValue returns a digest of every field of value, exported or not. A cache key can therefore be one struct, whose
// new fields are hashed automatically. value must contain no pointers, since their addresses would be hashed.
func HashValue[T any](value T) string {
	hasher := sha256.New()
	_, _ = fmt.Fprintf(hasher, "%#v", value)
	return formatDigest(hasher)
}

// HashStrings returns a digest of parts. It is faster than HashValue for a long slice.
func HashStrings(parts ...string) string {
	hasher := sha256.New()
	for _, part := range parts {
		_, _ = io.WriteString(hasher, part)
		_, _ = hasher.Write([]byte{0})
	}
	return formatDigest(hasher)
}

// HashBytes returns a digest of data, equal to that of HashFile for a file with the same content.
func HashBytes(data []byte) string {
	hasher := sha256.New()
	_, _ = hasher.Write(data)
	return formatDigest(hasher)
}

// HashFile returns a digest of the content of the file at path.
func HashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return HashReader(file)
}

// HashReader returns a digest of the rest of reader, equal to that of HashFile for a file with the same content.
func HashReader(reader io.Reader) (string, error) {
	hasher := sha256.New()
	_, err := io.Copy(hasher, reader)
	return formatDigest(hasher), err
}

func formatDigest(hasher hash.Hash) string { return hex.EncodeToString(hasher.Sum(nil)[:12]) }
