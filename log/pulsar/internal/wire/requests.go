package wire

import (
	"context"

	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

// Partitions returns how many a topic has, or 0 for a plain one.
func (c *Conn) Partitions(ctx context.Context, topic string) (int, error) {
	request := &pb.PartitionsRequest{Topic: topic, Create: new(false)}
	reply, err := c.ask(ctx, &request.Request, &pb.Command{Body: &pb.Command_PartitionsRequest{PartitionsRequest: request}})
	if p := reply.GetPartitions(); p != nil && (p.Failed || p.Code != nil) {
		return 0, &Refusal{p.GetCode(), string(p.Reason)}
	}
	return int(reply.GetPartitions().GetCount()), err
}

// Lookup returns the broker that serves a partition, or the one to ask next.
func (c *Conn) Lookup(ctx context.Context, topic string, authoritative bool) (*pb.Owner, error) {
	request := &pb.Lookup{Topic: topic, Authoritative: authoritative}
	reply, err := c.ask(ctx, &request.Request, &pb.Command{Body: &pb.Command_Lookup{Lookup: request}})
	if owner := reply.GetOwner(); owner.GetOutcome() == pb.Owner_FAILED {
		return nil, &Refusal{owner.Code, string(owner.Reason)}
	}
	return reply.GetOwner(), err
}

// Topics returns the full names of a namespace's plain topics and partitions.
func (c *Conn) Topics(ctx context.Context, namespace string) ([]string, error) {
	request := &pb.TopicsRequest{Namespace: namespace}
	reply, err := c.ask(ctx, &request.Request, &pb.Command{Body: &pb.Command_TopicsRequest{TopicsRequest: request}})
	return reply.GetTopics().GetNames(), err
}

// Schema returns a version of a topic's schema, or for nil the latest. It returns nil
// if there is none.
func (c *Conn) Schema(ctx context.Context, topic string, version []byte) (*pb.SchemaVersion, error) {
	request := &pb.SchemaRequest{Topic: topic, Version: version}
	reply, err := c.ask(ctx, &request.Request, &pb.Command{Body: &pb.Command_SchemaRequest{SchemaRequest: request}})
	switch s := reply.GetSchemaVersion(); {
	case s == nil || s.GetCode() == pb.Code_TopicNotFound:
		return nil, err
	case s.Code != nil:
		return nil, &Refusal{s.GetCode(), string(s.Reason)}
	default:
		return s, nil
	}
}
