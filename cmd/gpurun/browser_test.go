//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A browser is headless Chromium, driven over its debugging pipe.
type browser struct {
	*project
	commands      io.Writer
	replies       *bufio.Reader
	sessionID     string
	lastRequestID int
}

type browserReply struct {
	ID     int
	Method string
	Error  *struct{ Message string }
	Result struct {
		TargetID, SessionID string
		Result              struct{ Value string }
		ExceptionDetails    json.RawMessage
	}
}

func startBrowser(p *project) *browser {
	commandReader, commandWriter, err := os.Pipe()
	p.must(err)
	replyReader, replyWriter, err := os.Pipe()
	p.must(err)
	profileDir, err := os.MkdirTemp(fixture.dir, "chromium")
	p.must(err)
	command := exec.Command("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--remote-debugging-pipe", "--user-data-dir="+profileDir)
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox")
	}
	command.ExtraFiles = []*os.File{commandReader, replyWriter}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.must(command.Start())
	p.must(replyWriter.Close())
	p.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	})
	b := &browser{project: p, commands: commandWriter, replies: bufio.NewReader(replyReader)}
	targetID := b.call("Target.createTarget", `{"url":"about:blank"}`).Result.TargetID
	parameters := fmt.Sprintf(`{"targetId":%q,"flatten":true}`, targetID)
	b.sessionID = b.call("Target.attachToTarget", parameters).Result.SessionID
	b.call("Runtime.enable", "{}")
	return b
}

func (b *browser) call(method, parameters string) browserReply {
	b.Helper()
	b.lastRequestID++
	session := ""
	if b.sessionID != "" {
		session = fmt.Sprintf(`,"sessionId":%q`, b.sessionID)
	}
	request := fmt.Sprintf(`{"id":%d,"method":%q,"params":%s%s}`, b.lastRequestID, method, parameters, session)
	_, err := io.WriteString(b.commands, request+"\x00")
	b.must(err)
	for {
		message, err := b.replies.ReadBytes(0)
		b.must(err)
		var reply browserReply
		b.must(json.Unmarshal(message[:len(message)-1], &reply))
		if reply.Error != nil || reply.Result.ExceptionDetails != nil || reply.Method == "Runtime.exceptionThrown" {
			b.Fatalf("%s: %s", method, message)
		}
		if reply.ID == b.lastRequestID {
			return reply
		}
	}
}

func (b *browser) eval(script string) string {
	b.Helper()
	return b.call("Runtime.evaluate", fmt.Sprintf(`{"expression":%q}`, "String("+script+")")).Result.Result.Value
}

// open navigates to the file name in b.dir, always with a full load. name may end with a URL fragment.
func (b *browser) open(name string) {
	for _, address := range []string{"about:blank", "file://" + b.dir + "/" + name} {
		b.call("Page.navigate", fmt.Sprintf(`{"url":%q}`, address))
		state := fmt.Sprintf(`location.href == %q && document.readyState`, address)
		b.must(waitUntil("the page load", func() bool { return b.eval(state) == "complete" }))
	}
}

func (b *browser) resize(width int) {
	b.call("Emulation.setDeviceMetricsOverride",
		fmt.Sprintf(`{"width":%d,"height":800,"deviceScaleFactor":1,"mobile":false}`, width))
}

// click dispatches mouse events at the center of element, so it reaches only an element that nothing covers.
func (b *browser) click(element string) {
	b.Helper()
	b.eval(element + `.scrollIntoView({block: "center", inline: "center"})`)
	center := b.eval(`(r => '"x":' + (r.x + r.width/2) + ',"y":' + (r.y + r.height/2))(` +
		element + `.getBoundingClientRect())`)
	for _, eventType := range []string{"mousePressed", "mouseReleased"} {
		event := fmt.Sprintf(`{"type":%q,%s,"button":"left","clickCount":1}`, eventType, center)
		b.call("Input.dispatchMouseEvent", event)
	}
}

func (b *browser) search(query string) {
	b.eval(`document.getElementById("search").select()`)
	b.call("Input.insertText", fmt.Sprintf(`{"text":%q}`, query))
}

func (b *browser) press(key string, code int, text string) {
	for _, eventType := range []string{"keyDown", "keyUp"} {
		event := fmt.Sprintf(`{"type":%q,"key":%q,"windowsVirtualKeyCode":%d,"text":%q}`, eventType, key, code, text)
		b.call("Input.dispatchKeyEvent", event)
	}
}

func (b *browser) expectContains(script, want string) {
	b.Helper()
	if got := b.eval(script); !strings.Contains(got, want) {
		b.Errorf("%s is %q, want %q in it", script, got, want)
	}
}
