package fsutil

import "path/filepath"

// JoinIfRelative resolves path against baseDir.
func JoinIfRelative(baseDir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(baseDir, path)
}

// IsWithin reports whether path is dir or a descendant of dir.
func IsWithin(dir, path string) bool {
	relativePath, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relativePath)
}
