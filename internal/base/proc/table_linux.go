package proc

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// SetParentDeathSignal makes the kernel send SIGKILL to cmd if gpurun is killed.
func SetParentDeathSignal(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// listProcesses lists the running processes in the process group groupID, except the current process.
func listProcesses(groupID int) []processEntry {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	names, _ := dir.Readdirnames(0)
	_ = dir.Close()
	var table []processEntry
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil || pid == os.Getpid() {
			continue
		}
		// Getpgid excludes most processes with one system call, whereas reading their stat file takes several.
		if processGroupID, _ := syscall.Getpgid(pid); groupID != anyGroupID && processGroupID != groupID {
			continue
		}
		if process, isRunning := readProcessEntry(pid); isRunning {
			table = append(table, process)
		}
	}
	return table
}

func readProcessEntry(pid int) (process processEntry, isRunning bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields follow the command name, which is in parentheses and may contain any character.
	_, afterName, _ := bytes.CutLast(stat, []byte(")"))
	fields := bytes.Fields(afterName)
	const stateIndex, parentIndex, startTimeIndex = 0, 1, 19
	if len(fields) <= startTimeIndex || string(fields[stateIndex]) == "Z" {
		return processEntry{}, false
	}
	process.pid = pid
	process.parentPID, _ = strconv.Atoi(string(fields[parentIndex]))
	process.startTime, _ = strconv.ParseInt(string(fields[startTimeIndex]), 10, 64)
	return process, true
}

// unreadablePIDs is the set of processes for which reading the environment timed out.
var unreadablePIDs sync.Map

// hasMarker reports whether the environment of pid contains marker. The read can block for as long as the process is
// blocked in a driver, so it is not retried after a timeout.
func hasMarker(pid int, marker string) bool {
	if _, isUnreadable := unreadablePIDs.Load(pid); isUnreadable {
		return false
	}
	result := make(chan bool, 1)
	go func() {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		result <- bytes.Contains(environment, []byte(marker))
	}()
	select {
	case found := <-result:
		return found
	case <-time.After(2 * time.Second):
		unreadablePIDs.Store(pid, true)
		return false
	}
}

// killPipeWriters kills the processes that left their tree and still have pipe open.
func killPipeWriters(pipe *os.File) {
	info, err := pipe.Stat()
	if err != nil {
		return
	}
	pipeName := fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino)
	currentProcess, _ := readProcessEntry(os.Getpid())
	for _, process := range listProcesses(anyGroupID) {
		// A process older than gpurun only received the descriptor, as an ssh master does. A child of gpurun has it
		// open briefly between fork and exec.
		if process.parentPID == currentProcess.pid || process.startTime < currentProcess.startTime {
			continue
		}
		if slices.Contains(listDescriptorTargets(process.pid), pipeName) {
			_ = syscall.Kill(process.pid, syscall.SIGKILL)
		}
	}
}

// listDescriptorTargets returns the link target of each open file descriptor of pid.
func listDescriptorTargets(pid int) []string {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	descriptors, _ := os.ReadDir(dir)
	return lists.Map(descriptors, func(descriptor os.DirEntry) string {
		target, _ := os.Readlink(dir + descriptor.Name())
		return target
	})
}

func listMappedFiles(pid int) []string {
	mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	var paths []string
	for line := range strings.Lines(string(mappings)) {
		if pathStart := strings.IndexByte(line, '/'); pathStart >= 0 {
			paths = append(paths, strings.TrimSuffix(line[pathStart:], "\n"))
		}
	}
	return slices.Compact(paths)
}
