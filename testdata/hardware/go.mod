module example.com/hardware

go 1.27.0

require example.com/saxpy v0.0.0

replace example.com/saxpy => ../example
