package config

import (
	"strings"
	"testing"
)

func TestParseRejectsInvalidStep(t *testing.T) {
	const valid = "[[setup]]\nname = 'k'\ncommand = 'make'\n"
	for text, want := range map[string]string{
		"[setup]\nname = 'k'":                              "c.toml:1: write each step as [[setup]]",
		"[[setup]]\ncommand = 'make'":                      "c.toml:1: a setup step needs a name",
		"[[setup]]\nname = 'k'":                            "c.toml:1: setup step k needs a command",
		"[[setup]]\nname = 'k'\ncommand = []":              "c.toml:3: command must name a program",
		"[[setup]]\nname = 'k'\ncommand = 'cd k && make'":  "c.toml:3: command does not run in a shell",
		"[[setup]]\nname = 'k'\ncommand = 'a ${cuda.smm}'": `c.toml:3: ${cuda.smm}: unknown capability "cuda.smm"`,
		valid + valid:                                      "c.toml:5: setup step k is already defined at c.toml:1",
		valid + "ouputs = 'a'":                             `c.toml:4: unknown key "ouputs"; did you mean "outputs"?`,
		valid + "on = 'cdua'":                              `c.toml:4: unknown target "cdua"`,
		valid + "timeout = 5":                              "c.toml:4: timeout must be a duration",
		valid + "inputs = 'a/[b'":                          `c.toml:4: inputs: "a/[b" must be a path or a glob pattern`,
		valid + "inputs = 'k/*.cu'\noutputs = 'k'":         `c.toml:5: output "k" includes the input k/*.cu`,
		valid + "outputs = '${project}'":                   `c.toml:4: output "." includes gpurun.toml`,
	} {
		if _, err := Parse("c.toml", "/project", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Parse(%q) returned %v, want %s", text, err, want)
		}
	}
}
