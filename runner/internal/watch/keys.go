package watch

import (
	"os"
	"unicode"
)

// ReadKeys returns a channel of the characters read from input, in lower case. If input is a terminal, line buffering
// is disabled until restore is called. The channel is never closed, so that a watch continues after end of file.
func ReadKeys(input *os.File) (keys <-chan rune, restore func()) {
	restore = disableLineBuffering(input)
	keyChannel := make(chan rune)
	go func() {
		var key [1]byte
		for {
			if _, err := input.Read(key[:]); err != nil {
				return
			}
			keyChannel <- unicode.ToLower(rune(key[0]))
		}
	}()
	return keyChannel, restore
}
