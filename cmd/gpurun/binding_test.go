//go:build linux

package main

import (
	"debug/elf"
	"strings"
	"testing"
)

// With eager symbol binding, a program that imports any undefined NVML function exits before main.
func TestBinaryImportsNoNVMLSymbols(t *testing.T) {
	program, err := elf.Open(joinFixturePath("bin", "gpurun"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = program.Close() }()
	importedSymbols, err := program.ImportedSymbols()
	if err != nil || len(importedSymbols) == 0 {
		t.Fatalf("the binary imports %d symbols (%v)", len(importedSymbols), err)
	}
	for _, symbol := range importedSymbols {
		if name, isNVML := strings.CutPrefix(symbol.Name, "nvml"); isNVML {
			t.Errorf("add F(%s) to internal/device/nvidia/functions.h", name)
		}
	}
}
