package digest

import (
	"io/fs"
	"time"
)

// A FileStamp is the metadata that detects a change to a file without reading its content.
type FileStamp struct {
	SizeBytes    int64 `json:"Size"`
	ModTimeNanos int64 `json:"Modified"`
	// ChangeTimeNanos is the ctime: when the file was last written, renamed or given new timestamps. Unlike
	// ModTimeNanos, no program can set it. It is zero on systems that have no ctime.
	ChangeTimeNanos int64 `json:"Changed"`
	Inode           uint64
}

// NewFileStamp returns the stamp of the file that info describes.
func NewFileStamp(info fs.FileInfo) FileStamp {
	stamp := FileStamp{SizeBytes: info.Size(), ModTimeNanos: info.ModTime().UnixNano()}
	stamp.ChangeTimeNanos, stamp.Inode = getChangeTimeAndInode(info)
	return stamp
}

// maxTimestampGranularity is the coarsest timestamp resolution of any file system.
const maxTimestampGranularity = 2 * time.Second

// IsReliable reports whether every write after statTime changes the stamp. It is false for a file that changed shortly
// before statTime, since a second write within maxTimestampGranularity can leave the timestamps equal.
func (s FileStamp) IsReliable(statTime time.Time) bool {
	return s.ChangeTimeNanos != 0 && statTime.Sub(time.Unix(0, s.ChangeTimeNanos)) > maxTimestampGranularity
}
