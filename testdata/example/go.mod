module example.com/saxpy

go 1.27.0

require github.com/gpurun/gpurun v0.0.0

replace github.com/gpurun/gpurun => ../..
