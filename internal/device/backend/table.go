package backend

// The mask variables that package probe refers to by name, because each has its own semantics.
const (
	CUDAVisibleDevices    = "CUDA_VISIBLE_DEVICES"
	ROCRVisibleDevices    = "ROCR_VISIBLE_DEVICES"
	HIPVisibleDevices     = "HIP_VISIBLE_DEVICES"
	TPUVisibleChips       = "TPU_VISIBLE_CHIPS"
	TPUChipsPerHostBounds = "TPU_CHIPS_PER_HOST_BOUNDS"
	TPUHostBounds         = "TPU_HOST_BOUNDS"
)

// backendTable has one row per backend, in display order.
var backendTable = []Backend{
	{Name: CPU},
	{
		Name:        CUDA,
		IsDedicated: true,
		Tags:        []string{"nocuda"},
		Libraries: []string{
			"cuda", "cudart", "cudart_static", "cublas", "cublasLt", "cudnn",
			"cufft", "curand", "cusolver", "cusparse", "nccl", "nvrtc",
		},
		DriverFiles:  []string{"libcuda.so", "libcudart.so", "libnvidia-ml.so", "nvcuda.dll"},
		Bindings:     []string{"github.com/NVIDIA/go-nvml", "github.com/NVIDIA/go-dcgm", "gorgonia.org/cu"},
		HintKeywords: []string{"cuInit", CUDAVisibleDevices, "GPURUN_DEVICES"},
		HintImports:  []string{"cuda", "nvml", "nvidia/", "gorgonia.org/cu", "gomlx/", "onnxruntime"},
		StickyErrors: []string{
			"an illegal memory access was encountered", "CUDA_ERROR_ILLEGAL_ADDRESS", "cudaErrorIllegalAddress",
			"unspecified launch failure", "CUDA_ERROR_LAUNCH_FAILED", "cudaErrorLaunchFailure",
			"device-side assert triggered", "CUDA_ERROR_ASSERT", "cudaErrorAssert",
			"misaligned address", "CUDA_ERROR_MISALIGNED_ADDRESS", "cudaErrorMisalignedAddress",
			"an illegal instruction was encountered", "CUDA_ERROR_ILLEGAL_INSTRUCTION", "cudaErrorIllegalInstruction",
			"hardware stack error", "CUDA_ERROR_HARDWARE_STACK_ERROR", "cudaErrorHardwareStackError",
			"invalid program counter", "CUDA_ERROR_INVALID_PC", "cudaErrorInvalidPc",
			"operation not supported on global/shared address space",
			"CUDA_ERROR_INVALID_ADDRESS_SPACE", "cudaErrorInvalidAddressSpace",
			"the launch timed out and was terminated", "CUDA_ERROR_LAUNCH_TIMEOUT", "cudaErrorLaunchTimeout",
			"uncorrectable ECC error encountered", "CUDA_ERROR_ECC_UNCORRECTABLE", "cudaErrorECCUncorrectable",
			"uncorrectable NVLink error detected during the execution",
			"CUDA_ERROR_NVLINK_UNCORRECTABLE", "cudaErrorNvlinkUncorrectable",
			"Invalid access of peer GPU memory over nvlink or a hardware error",
			"CUDA_ERROR_CONTAINED", "cudaErrorContained",
			"tensor memory not completely freed", "CUDA_ERROR_TENSOR_MEMORY_LEAK", "cudaErrorTensorMemoryLeak",
			"the MPS client has been terminated by the server",
			"CUDA_ERROR_MPS_CLIENT_TERMINATED", "cudaErrorMpsClientTerminated",
			// The prefix of the runtime's message is omitted, because it has a typo that a later release may fix.
			"in external entity outside of CUDA", "CUDA_ERROR_EXTERNAL_DEVICE", "cudaErrorExternalDevice",
		},
		StickyCodePattern: "214|220|226|700|702|710|71[4-9]|721|810|911",
		Capabilities: CapabilityNames{
			Flags:    []string{"cuda.conda", "cuda.mig"},
			Versions: []string{"cuda.cc", "cuda.sm", "cuda.driver", "cuda.version", "cuda.toolkit"},
			Sizes:    []string{"cuda.memory"},
		},
		Mask: MaskVariables{DeviceLists: []string{CUDAVisibleDevices}},
		Toolkit: &Toolkit{
			RootVariables: []string{"CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"},
			Compiler:      "nvcc",
			DefaultRoots: []string{
				"usr/local/cuda", "opt/cuda", "usr/local/cuda-*", "opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*",
			},
			PythonRoot: "lib/python3*/*-packages/nvidia",
			Headers:    []string{"cuda.h", "cuda_runtime_api.h"},
			Library:    "cudart",
			Fix:        "install the CUDA toolkit, or set CUDA_HOME; only code that compiles against it needs it",
		},
	},
	{
		Name:         ROCm,
		IsDedicated:  true,
		Tags:         []string{"hip"},
		Libraries:    []string{"amdhip64", "hsa-runtime64", "rocblas", "hipblas", "MIOpen"},
		DriverFiles:  []string{"libamdhip64"},
		HintKeywords: []string{ROCRVisibleDevices, HIPVisibleDevices},
		HintImports:  []string{"rocm"},
		StickyErrors: []string{
			"an illegal memory access was encountered", "hipErrorIllegalAddress",
			"unspecified launch failure", "hipErrorLaunchFailure",
			"device-side assert triggered", "hipErrorAssert",
			"the launch timed out and was terminated", "hipErrorLaunchTimeOut",
			"uncorrectable ECC error encountered", "hipErrorECCNotCorrectable",
			"Memory access fault by GPU",
		},
		StickyCodePattern: "700|702|710|719|214",
		Capabilities: CapabilityNames{
			Versions: []string{"rocm.toolkit"},
			Sizes:    []string{"rocm.memory"},
			Strings:  []string{"rocm.gfx"},
		},
		Mask: MaskVariables{DeviceLists: []string{ROCRVisibleDevices, HIPVisibleDevices}},
		Toolkit: &Toolkit{
			RootVariables: []string{"ROCM_PATH", "HIP_PATH"},
			Compiler:      "hipcc",
			DefaultRoots:  []string{"opt/rocm", "opt/rocm-*"},
			Headers:       []string{"hip/hip_runtime_api.h"},
			Library:       "amdhip64",
			Fix:           "install ROCm's HIP SDK, or set ROCM_PATH",
		},
	},
	{
		Name:         OpenCL,
		Libraries:    []string{"OpenCL"},
		DriverFiles:  []string{"libOpenCL", "OpenCL.dll", "OpenCL.framework"},
		HintKeywords: []string{"clGetPlatformIDs"},
		HintImports:  []string{"opencl"},
		Capabilities: CapabilityNames{
			Flags:    []string{"opencl.toolkit"},
			Versions: []string{"opencl.version"},
			Sizes:    []string{"opencl.memory"},
		},
		Mask: MaskVariables{
			DriverDirectories: []string{"OCL_ICD_VENDORS"},
			ExtraDrivers:      []string{"OCL_ICD_FILENAMES"},
			MaskBackends:      []string{CUDA, ROCm},
		},
		Toolkit: &Toolkit{
			Headers: []string{"CL/cl.h"},
			Library: "OpenCL",
			Fix:     "install the OpenCL headers and loader (ocl-icd-opencl-dev)",
		},
	},
	{
		Name:         Vulkan,
		Libraries:    []string{"vulkan"},
		DriverFiles:  []string{"libvulkan", "vulkan-1.dll"},
		HintKeywords: []string{"vkCreateInstance"},
		HintImports:  []string{"vulkan", "wgpu", "webgpu"},
		StickyErrors: []string{"VK_ERROR_DEVICE_LOST"},
		Capabilities: CapabilityNames{
			Versions: []string{"vulkan.version", "vulkan.toolkit"},
			Sizes:    []string{"vulkan.memory"},
		},
		Mask: MaskVariables{
			DriverManifests: []string{"VK_DRIVER_FILES", "VK_ICD_FILENAMES"},
			ExtraDrivers:    []string{"VK_ADD_DRIVER_FILES"},
		},
		Toolkit: &Toolkit{
			RootVariables:  []string{"VULKAN_SDK"},
			DefaultRoots:   []string{"opt/homebrew"},
			Headers:        []string{"vulkan/vulkan_core.h"},
			Library:        "vulkan",
			VersionPattern: `VK_HEADER_VERSION_COMPLETE \w+\(0, (\d+), (\d+)`,
			Fix:            "install the Vulkan headers and loader (libvulkan-dev)",
		},
	},
	{
		Name:         Metal,
		IsDedicated:  true,
		RequiredOS:   "darwin",
		Libraries:    []string{"Metal"},
		DriverFiles:  []string{"Metal.framework"},
		HintKeywords: []string{"MTLCreateSystemDefaultDevice"},
		Capabilities: CapabilityNames{Versions: []string{"metal.version"}},
	},
	{
		Name:         TPU,
		IsDedicated:  true,
		DriverFiles:  []string{"libtpu"},
		HintKeywords: []string{TPUVisibleChips},
		Capabilities: CapabilityNames{Strings: []string{"tpu.generation"}},
		Mask: MaskVariables{
			DeviceLists:       []string{TPUVisibleChips},
			TopologyVariables: []string{TPUChipsPerHostBounds, TPUHostBounds},
		},
	},
}
