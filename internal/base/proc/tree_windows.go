package proc

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A systemTree is a job object. Windows terminates its processes when the last handle to it closes, which also happens
// if gpurun is killed.
type systemTree struct {
	job windows.Handle
	pid uint32
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

func startTree(cmd *exec.Cmd, _ string) (processTree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	// The process starts suspended, so that it cannot create children before it is assigned to the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_SUSPENDED}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	t := systemTree{job, uint32(cmd.Process.Pid)}
	if err := t.assignToJobAndResume(); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	return t, nil
}

func (t systemTree) assignToJobAndResume() error {
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	process, err := windows.OpenProcess(access, false, t.pid)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (t systemTree) interrupt() {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, t.pid)
}

// quit cannot request a stack dump, because Windows has no SIGQUIT.
func (t systemTree) quit() { t.kill() }

func (t systemTree) kill() { _ = windows.TerminateJobObject(t.job, 1) }

func (t systemTree) release() { _ = windows.CloseHandle(t.job) }

func (t systemTree) containsPID(pid int) bool { return pid == int(t.pid) }

func (t systemTree) listPIDs() []int { return []int{int(t.pid)} }

// killRunProcesses does nothing, since each job object is terminated when gpurun exits.
func killRunProcesses(map[int]bool, string) {}

func newDetachedAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func newExitStatus(processState *os.ProcessState) ExitStatus {
	return ExitStatus{Code: processState.ExitCode()}
}

// GetShellExitCode returns the exit code that a shell would report for processState.
func GetShellExitCode(processState *os.ProcessState) int { return processState.ExitCode() }
