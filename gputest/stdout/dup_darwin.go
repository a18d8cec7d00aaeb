package stdout

import "syscall"

func dup2(oldFD, newFD int) error { return syscall.Dup2(oldFD, newFD) }
