package bundle

import (
	"archive/zip"
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/gpurun/gpurun/internal/base/parallel"
)

// writeFiles compresses up to 8 files concurrently, and writes them to archive in sorted order.
func writeFiles(ctx context.Context, archive *zip.Writer, files fileSet) error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(files)), 8) {
		compressedFiles, err := parallel.TryMap(names, func(name string) (*zip.File, error) {
			return compressInMemory(name, files[name])
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for i, name := range names {
			if compressedFiles[i] != nil {
				err = archive.Copy(compressedFiles[i])
			} else {
				err = writeFile(archive, name, files[name])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// compressInMemory returns nil for a file over 64 MiB, which the caller streams to limit memory use.
func compressInMemory(name, path string) (*zip.File, error) {
	info, err := os.Stat(path)
	if err != nil || info.Size() > 64<<20 {
		return nil, err
	}
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	if err := cmp.Or(writeFile(archive, name, path), archive.Close()); err != nil {
		return nil, err
	}
	reader, err := zip.NewReader(bytes.NewReader(buffer.Bytes()), int64(buffer.Len()))
	if err != nil {
		return nil, err
	}
	return reader.File[0], nil
}

func writeFile(archive *zip.Writer, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(w, flate.BestSpeed)
	})
	header := &zip.FileHeader{Name: name, Method: zip.Deflate}
	header.SetMode(info.Mode())
	if info.IsDir() {
		header.Name += "/"
	}
	entry, err := archive.CreateHeader(header)
	if err == nil && !info.IsDir() {
		_, err = io.Copy(entry, file)
	}
	return err
}
