//go:build !linux && !darwin

package digest

import "io/fs"

func getChangeTimeAndInode(fs.FileInfo) (int64, uint64) { return 0, 0 }
