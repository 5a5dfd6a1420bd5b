package table

// ShardStatus describes one shard of a table that a fleet of daemons serves.
type ShardStatus struct {
	Shard      int   `json:"shard"`
	Partitions []int `json:"partitions"`
	// Replicas are the hosts that should hold the shard, and any others that do.
	Replicas []ReplicaStatus `json:"replicas"`
}

// ReplicaStatus describes one host's view of a shard.
type ReplicaStatus struct {
	// Host is its URL, and Self marks the host that answered.
	Host string `json:"host"`
	Self bool   `json:"self,omitzero"`
	// State is the view's, or "unreachable", or "missing" if the host does not hold the shard.
	State string `json:"state"`
	Error string `json:"error,omitzero"`
	Rows  int64  `json:"rows"`
	// Lag is the sum of [PartitionStatus.Lag].
	Lag      int64   `json:"lag"`
	Progress float64 `json:"progress"`
}
