package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/report"
)

func newFailure(pkg, test, output string) *report.Result {
	attempts := []report.Attempt{{Outcome: report.Fail, Output: output}}
	return &report.Result{Target: "cpu", Package: pkg, Test: test, Outcome: report.Fail, Attempts: attempts}
}

func TestFailuresAreGroupedBySignature(t *testing.T) {
	const hangOutput = "SIGQUIT: quit\nPC=0x%[1]s m=%[1]s sigcode=0\n\ngoroutine %[1]s [sleep]:\n" +
		"time.Sleep(0x%[1]s)\n\ttime/sleep.go:9 +0x1\n"
	for _, c := range []struct {
		name, test, output string
		wantSameGroup      bool
	}{
		{"different line", "TestA", "    a_test.go:%s: no library\n", true},
		{"different number", "TestA", "    a_test.go:1: got %s\n", false},
		{"different address in test output", "TestA", "    a_test.go:1: pc=0x%s\n", false},
		{"leak guard measurements", "TestA", "    a_test.go:1: gputest: seconds=0.%s\n", true},
		{"testify locations", "TestA", "    \tError Trace:\t/a_test.go:%[1]s\n    \tTest:       \tTest%[1]s\n", true},
		{"testify values", "TestA", "    \t            \tactual  : %s\n", false},
		{
			"same library frame", "TestA",
			hangOutput + "lib.org/x.Wait()\n\tx.go:5 +0x1\nm.TestA()\n\ta.go:%[1]s\n", true,
		},
		{"two callers of one standard function", "TestA", hangOutput + "m.TestA()\n\ta.go:%[1]s +0x1\n", false},
		{"one missing library", "", "# m/p%[1]s.test\ngcc -o p%[1]s /tmp/go.o -lx\nld: cannot find -lx\n", true},
		{"two missing libraries", "", "# m/p.test\nld: cannot find -lx%s\n", false},
		{"one missing header", "", "./a%[1]s.go:%[1]s:9: fatal error: x.h\n    %[1]s | #include <x.h>\n", true},
	} {
		firstFailure := newFailure("m/a", c.test, fmt.Sprintf(c.output, "1"))
		secondFailure := newFailure("m/b", c.test, fmt.Sprintf(c.output, "2"))
		groups := New(newReport(firstFailure, secondFailure)).getFailureGroups()
		assertEqual(t, c.name, len(groups) == 1, c.wantSameGroup)
	}
}

func TestStripRuntimeFramesKeepsUserFrames(t *testing.T) {
	const dump = `SIGQUIT: quit

goroutine 0 [idle]:
runtime.netpoll()
	runtime/netpoll.go:1

goroutine 7 [sleep]:
runtime.gopark()
	runtime/proc.go:1
m.TestHang(0x1)
	m/a_test.go:8
created by testing.(*T).Run in goroutine 1
	testing/testing.go:1

goroutine 1 [chan receive]:
main.main()
	_testmain.go:1

rax    0xca
rbx    0x0
`
	want := strings.Join([]string{
		"SIGQUIT: quit", "", "goroutine 7 [sleep]:", "m.TestHang(0x1)", "\tm/a_test.go:8",
		"[2 runtime goroutines omitted]", "",
	}, "\n")
	assertEqual(t, "stack", stripRuntimeFrames(dump), want)
}
