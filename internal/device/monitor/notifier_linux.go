package monitor

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// An openNotifier receives an inotify event whenever any process opens a watched file, however briefly.
type openNotifier struct {
	descriptor int
	// paths maps each watch descriptor to its file.
	paths map[int]string
}

// newOpenNotifier adds a watch for each of paths, ignoring those that fail.
func newOpenNotifier(paths []string) *openNotifier {
	n := &openNotifier{descriptor: -1, paths: map[int]string{}}
	if len(paths) == 0 {
		return n
	}
	// After a failure the descriptor is -1, and no watch can be added.
	n.descriptor, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	for _, path := range paths {
		if watchDescriptor, err := unix.InotifyAddWatch(n.descriptor, path, unix.IN_OPEN); err == nil {
			n.paths[watchDescriptor] = path
		}
	}
	return n
}

func (n *openNotifier) listPaths() []string { return slices.Collect(maps.Values(n.paths)) }

func (n *openNotifier) isWatching(path string) bool { return slices.Contains(n.listPaths(), path) }

// drainEvents returns the paths that have been opened since the previous call.
func (n *openNotifier) drainEvents() []string {
	var openedPaths []string
	var buffer [64 * unix.SizeofInotifyEvent]byte
	for len(n.paths) > 0 {
		byteCount, _ := unix.Read(n.descriptor, buffer[:])
		if byteCount <= 0 {
			break
		}
		// An event for a watched file has no trailing name, so all events have the same size.
		for event := range slices.Chunk(buffer[:byteCount], unix.SizeofInotifyEvent) {
			path, found := n.paths[int(int32(binary.NativeEndian.Uint32(event)))]
			if !found {
				// The kernel's queue has overflowed, so any of the files may have been opened.
				return n.listPaths()
			}
			openedPaths = append(openedPaths, path)
		}
	}
	return openedPaths
}

// close is asynchronous, because closing an inotify descriptor takes several milliseconds.
func (n *openNotifier) close() {
	if n.descriptor >= 0 {
		go func() { _ = unix.Close(n.descriptor) }()
	}
}
