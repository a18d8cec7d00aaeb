//go:build !linux || !cgo

package nvidia

// go-nvml requires Linux and cgo, so this build falls back to nvidia-smi and libcuda.

func loadAndQueryNVML(string) Driver {
	return Driver{Code: NoLibrary, Message: "this build of gpurun cannot load NVML"}
}

func newNVMLSampler(string) Sampler { return nil }
