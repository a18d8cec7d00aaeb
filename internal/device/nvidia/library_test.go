package nvidia

import "testing"

func TestFindMappedFileIgnoresLibraryVersion(t *testing.T) {
	const mappings = `7f00-7f01 r--p 00000000 00:00 0
7f01-7f02 r--p 00000000 08:01 11    /opt/cuda 13/lib64/libcudart.so.13
7f02-7f03 r--p 00000000 08:01 12    /opt/cuda 13/lib64/stubs/libcuda.so
7f03-7f04 r--p 00000000 08:01 13    /usr/lib/libnvidia-ml.so.580.65.06
`
	for name, want := range map[string]string{
		"libcuda.so.1":               "/opt/cuda 13/lib64/stubs/libcuda.so",
		"/usr/lib/libnvidia-ml.so.1": "/usr/lib/libnvidia-ml.so.580.65.06",
		"libOpenCL.so.1":             "",
	} {
		if got := findMappedFile(mappings, name); got != want {
			t.Errorf("findMappedFile(%q) = %q, want %q", name, got, want)
		}
	}
}
