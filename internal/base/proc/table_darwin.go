package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// listProcesses lists the running processes in the process group groupID, except the current process.
func listProcesses(groupID int) []processEntry {
	const zombieState = 5
	allProcesses, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	var table []processEntry
	for _, process := range allProcesses {
		pid := int(process.Proc.P_pid)
		isInGroup := groupID == anyGroupID || int(process.Eproc.Pgid) == groupID
		if isInGroup && pid != os.Getpid() && process.Proc.P_stat != zombieState {
			id := processIdentity{pid: pid, startTime: process.Proc.P_starttime.Nano()}
			table = append(table, processEntry{processIdentity: id, parentPID: int(process.Eproc.Ppid)})
		}
	}
	return table
}

// hasMarker is always false, since only Linux exposes another process's environment as a file.
func hasMarker(int, string) bool { return false }
