package sharedlib

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An Index is a cached listing of library directories. Each directory is read once.
type Index struct{ directories []directoryListing }

type directoryListing struct {
	path  string
	files []string
}

// NewIndex reads dirs, in search order.
func NewIndex(dirs []string) *Index {
	index := &Index{}
	for _, dir := range dirs {
		file, err := os.Open(dir)
		if err != nil {
			continue
		}
		names, _ := file.Readdirnames(0)
		_ = file.Close()
		index.directories = append(index.directories, directoryListing{path: dir, files: names})
	}
	return index
}

// Find returns the path of the library with the linker name name, such as "nccl", and the version in its file name, if
// any. path is "" if the library is not found.
func (x *Index) Find(name string) (path, version string) {
	for _, directory := range x.directories {
		path, version = directory.findLibrary(name)
		if path != "" {
			return path, version
		}
	}
	return "", ""
}

// Has reports whether Find would find the library.
func (x *Index) Has(name string) bool {
	path, _ := x.Find(name)
	return path != ""
}

func (d directoryListing) findLibrary(name string) (path, version string) {
	versionedPrefix := "lib" + name + ".so."
	unversionedNames := listLinkNames(name)
	for _, file := range d.files {
		fileVersion := ""
		if strings.HasPrefix(file, versionedPrefix) {
			fileVersion = file[len(versionedPrefix):]
		} else if !slices.Contains(unversionedNames, file) {
			continue
		}
		// The name with the longest version is the regular file: libnccl.so.2 is a symlink to libnccl.so.2.21.5.
		if path == "" || len(fileVersion) > len(version) {
			path = filepath.Join(d.path, file)
			version = fileVersion
		}
	}
	return path, version
}
