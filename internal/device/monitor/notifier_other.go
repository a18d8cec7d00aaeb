//go:build !linux

package monitor

// openNotifier is a no-op, because only Linux provides notifications of opened files.
type openNotifier struct{}

func newOpenNotifier([]string) *openNotifier { return &openNotifier{} }

func (*openNotifier) isWatching(string) bool { return false }

func (*openNotifier) drainEvents() []string { return nil }

func (*openNotifier) close() {}
