package stdout

import "syscall"

// dup2 calls Dup3, because Linux on arm64 has no dup2 system call.
func dup2(oldFD, newFD int) error { return syscall.Dup3(oldFD, newFD, 0) }
