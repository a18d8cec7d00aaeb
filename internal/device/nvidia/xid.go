package nvidia

import "slices"

// IsFatalXid reports whether xid requires a GPU reset or a reboot, according to NVIDIA's Xid catalog.
func IsFatalXid(xid int) bool {
	return slices.Contains([]int{46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158}, xid)
}

// IsApplicationXid reports whether xid is caused by an application error, such as an illegal address in a kernel. Xid
// 45 is excluded, because the driver also logs it when it cleans up after a killed process.
func IsApplicationXid(xid int) bool { return slices.Contains([]int{13, 31, 43, 68}, xid) }
