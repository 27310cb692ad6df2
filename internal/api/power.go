package api

// Power is what a cloud says of a machine.
type Power string

const (
	// PowerRunning includes a machine that is still on its way to being off.
	PowerRunning Power = "Running"
	// PowerStopped is off, but the machine may be hibernated and resume with its memory.
	PowerStopped Power = "Stopped"
	// PowerTerminated is off for good, or certainly without its memory.
	PowerTerminated Power = "Terminated"
)
