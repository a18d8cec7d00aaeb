package nvidia

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An smiRunner runs nvidia-smi with args.
type smiRunner func(args ...string) (output string, status int)

// newSMIRunner sets no timeout, because the parent process kills a helper that does not respond.
func newSMIRunner(path string) smiRunner {
	return func(args ...string) (string, int) {
		command := exec.Command(path, args...)
		text, err := command.CombinedOutput()
		if command.ProcessState == nil {
			return "nvidia-smi cannot be run: " + err.Error(), UnknownError
		}
		return string(text), command.ProcessState.ExitCode()
	}
}

// queryRows runs a --query command and returns the lines that have all of fields. Only the last field may contain a
// comma.
func (run smiRunner) queryRows(query string, fields ...string) (rows [][]string, output string, status int) {
	output, status = run("--query-"+query+"="+strings.Join(fields, ","), "--format=csv,noheader,nounits")
	for line := range strings.Lines(output) {
		row := strings.SplitN(strings.TrimSpace(line), ", ", len(fields))
		if len(row) == len(fields) && smiUUIDPattern.MatchString(row[0]) {
			rows = append(rows, row)
		}
	}
	return rows, output, status
}

// parseMebibytes converts text, a number of MiB, to bytes. It returns 0 for "[N/A]".
func parseMebibytes(text string) int64 {
	mebibytes, _ := strconv.ParseInt(text, 10, 64)
	return mebibytes << 20
}

var (
	smiCUDAVersionPattern = regexp.MustCompile(`CUDA (?:UMD )?Version\s*: *(\d+\.\d+)`)
	smiUUIDPattern        = regexp.MustCompile(`^(GPU-|[0-9a-f]{8}-)`) // A Jetson UUID has no prefix.
	smiListEntryPattern   = regexp.MustCompile(`(?m)^\s*(?:GPU (\d+):|MIG (\S+) +Device +(\d+):) .*\(UUID: (\S+)\)`)
	// smiInstancePattern matches a row of the MIG device table. Its groups are the GPU index, GPU instance ID, MIG
	// device index and memory size.
	smiInstancePattern = regexp.MustCompile(`(?m)^\| +(\d+) +(\d+) +\d+ +(\d+) +\| +\d+MiB / *(\d+)MiB`)
	smiLostGPUPattern  = regexp.MustCompile(`(?m)^Unable to determine the device handle for (.*): (.*?)\r?$`)
)

func querySMI(run smiRunner) Driver {
	const noDevicesStatus = 6
	var driver Driver
	rows, output, status := run.queryRows("gpu", smiGPUFields...)
	if len(rows) == 0 && status != noDevicesStatus && status != 0 {
		firstLine, _, _ := strings.Cut(strings.TrimSpace(output), "\n")
		driver.Code = status
		driver.Message = strings.TrimSpace(firstLine)
		return driver
	}
	for _, row := range rows {
		gpu, driverVersion := parseSMIGPU(row)
		driver.Version = driverVersion
		driver.GPUs = append(driver.GPUs, gpu)
	}
	summary, _ := run()
	if slices.ContainsFunc(driver.GPUs, func(gpu GPU) bool { return gpu.IsMIGEnabled }) {
		listing, _ := run("-L")
		addMIGInstances(listing, summary, driver.GPUs)
	}
	for _, lostMatch := range smiLostGPUPattern.FindAllStringSubmatch(output, -1) {
		driver.GPUs = append(driver.GPUs, GPU{Name: lostMatch[1], ErrorMessage: lostMatch[2]})
	}
	if match := smiCUDAVersionPattern.FindStringSubmatch(summary); match != nil {
		driver.CUDAVersion = match[1]
	}
	return driver
}

// smiGPUFields are the columns that parseSMIGPU reads. The name is last, because it may contain a comma.
var smiGPUFields = []string{
	"uuid", "pci.bus_id", "memory.total", "compute_cap", "compute_mode", "mig.mode.current", "driver_version", "name",
}

func parseSMIGPU(row []string) (gpu GPU, driverVersion string) {
	getField := func(name string) string { return row[slices.Index(smiGPUFields, name)] }
	var domain, bus, device uint32
	_, _ = fmt.Sscanf(getField("pci.bus_id"), "%x:%x:%x", &domain, &bus, &device)
	gpu = GPU{
		UUID:              getField("uuid"),
		Name:              getField("name"),
		PCI:               formatPCIAddress(domain, bus, device),
		MemoryBytes:       parseMebibytes(getField("memory.total")),
		ComputeCapability: getField("compute_cap"),
		ComputeMode:       SharedMode,
		IsMIGEnabled:      getField("mig.mode.current") == "Enabled",
	}
	mode := strings.ToLower(getField("compute_mode"))
	if strings.HasPrefix(mode, "exclusive") {
		gpu.ComputeMode = ExclusiveMode
	} else if mode == "prohibited" {
		gpu.ComputeMode = ProhibitedMode
	}
	return gpu, getField("driver_version")
}

// addMIGInstances adds instances to gpus. listing, the output of nvidia-smi -L, lists each instance under its GPU, and
// summary, the output without arguments, has their memory sizes. A profile name does not give the size: 1g.18gb has 16
// GiB.
func addMIGInstances(listing, summary string, gpus []GPU) {
	type instanceKey struct{ gpuIndex, deviceIndex string }
	instances := map[instanceKey]GPU{}
	for _, match := range smiInstancePattern.FindAllStringSubmatch(summary, -1) {
		key := instanceKey{gpuIndex: match[1], deviceIndex: match[3]}
		instances[key] = GPU{GPUInstance: match[2], MemoryBytes: parseMebibytes(match[4])}
	}
	parentIndex := -1
	parentNumber := ""
	for _, match := range smiListEntryPattern.FindAllStringSubmatch(listing, -1) {
		profile := match[2]
		uuid := match[4]
		if profile == "" {
			parentIndex = slices.IndexFunc(gpus, func(gpu GPU) bool { return gpu.UUID == uuid })
			parentNumber = match[1]
		} else if parentIndex >= 0 {
			instance := instances[instanceKey{gpuIndex: parentNumber, deviceIndex: match[3]}]
			instance.UUID = uuid
			instance.Name = gpus[parentIndex].Name + " MIG " + profile
			gpus[parentIndex].Instances = append(gpus[parentIndex].Instances, instance)
		}
	}
}

func sampleSMI(run smiRunner, ids []string) []Usage {
	gpuRows, output, _ := run.queryRows("gpu", "uuid", "memory.total", "memory.free")
	processRows, _, listStatus := run.queryRows("compute-apps", "gpu_uuid", "pid", "used_memory")
	lostMatch := smiLostGPUPattern.FindStringSubmatch(output)
	usages := make([]Usage, len(ids))
	for i, id := range ids {
		usages[i].ID = id
		if rowIndex := slices.IndexFunc(gpuRows, func(row []string) bool { return row[0] == id }); rowIndex >= 0 {
			usages[i].TotalBytes = parseMebibytes(gpuRows[rowIndex][1])
			usages[i].FreeBytes = parseMebibytes(gpuRows[rowIndex][2])
			usages[i].HasProcessList = listStatus == 0
		} else if lostMatch != nil && strings.HasPrefix(id, "GPU-") {
			usages[i].LostReason = lostMatch[2]
		}
		for _, row := range processRows {
			if pid, err := strconv.Atoi(row[1]); err == nil && row[0] == id {
				usages[i].Processes = append(usages[i].Processes, ProcessUsage{PID: pid, Bytes: parseMebibytes(row[2])})
			}
		}
	}
	return usages
}
