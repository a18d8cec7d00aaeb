// Package probe detects the devices, toolkits and other capabilities of the local host, and reports why each
// unavailable backend is absent or broken. It supports CUDA, ROCm, OpenCL, Vulkan, Metal and TPU.
//
// This package is a supported API: other modules may import it. The zero [Prober] is ready to use.
//
// # Helper processes
//
// A vendor's driver can hang or crash the process that loads it, so this package loads drivers only in helper
// processes, and limits each request to [Prober.Timeout]. A helper is the current executable, started again with an
// argument and an environment variable that are private to this package. The package's init function recognizes them,
// serves the requests and exits, so the importing program needs no setup and its main function runs only once.
//
// Go may initialize other packages before this one, so their init functions can also run in a helper. Those of package
// main, and of every package that imports this one, never do.
//
// The package must be linked into a Go executable. With -buildmode=c-archive or c-shared it starts no helper, and
// reports each backend that needs one as [Broken]. Do not use it in a Go plugin unless the host program imports it too.
package probe
