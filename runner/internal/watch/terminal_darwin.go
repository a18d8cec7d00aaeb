package watch

import "golang.org/x/sys/unix"

const getTermiosRequest, setTermiosRequest = unix.TIOCGETA, unix.TIOCSETA
