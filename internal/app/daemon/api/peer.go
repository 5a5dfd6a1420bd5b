package api

// The routes by which the hosts of a fleet ask each other. Only a fleet has them, and their
// bodies are its own affair. A watch has its own, since it counts against another limit.
const (
	PeerCallPath  = "/v1/fleet/call"
	PeerWatchPath = "/v1/fleet/watch"
)
