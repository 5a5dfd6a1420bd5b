package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tabled/tabled/internal/logio/backoff"
)

// S3Key is both the access key and the secret of an [S3].
const S3Key = "tabled-test-key"

// S3 is SeaweedFS on loopback, with the bucket "snapshots".
type S3 struct {
	// Endpoint is its URL.
	Endpoint string
	cmd      *exec.Cmd
}

// Env returns the variables that give a command the keys.
func (*S3) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + S3Key, "AWS_SECRET_ACCESS_KEY=" + S3Key}
}

// URL returns the bucket as --seed takes it.
func (s *S3) URL() string { return "s3://snapshots/tabled?region=us-east-1&endpoint=" + s.Endpoint }

// StartS3 runs the program weed, with its files in dir.
func StartS3(ctx context.Context, dir string) (*S3, error) {
	args := []string{
		"server", "-s3", "-dir", dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0",
		"-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=1000", "-volume.max=100",
	}
	var address string
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		var err error
		if address, err = FreeAddress(); err != nil {
			return nil, err
		}
		args = append(args, "-"+flag+"="+strings.TrimPrefix(address, "127.0.0.1:"))
	}
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(S3Key, S3Key, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		return nil, err
	}
	var said bytes.Buffer
	s := &S3{Endpoint: "http://" + address, cmd: exec.CommandContext(context.WithoutCancel(ctx), "weed", args...)}
	s.cmd.Dir, s.cmd.Env, s.cmd.Stderr = dir, append(os.Environ(), s.Env()...), &said
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		// It takes buckets before it takes objects.
		made := client.MakeBucket(ctx, "snapshots", minio.MakeBucketOptions{})
		_, err := client.PutObject(ctx, "snapshots", "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		if err == nil {
			return s, nil
		}
		if backoff.Sleep(ctx, 200*time.Millisecond) != nil {
			s.Stop()
			return nil, fmt.Errorf("SeaweedFS is not ready: %w; its log ends:\n%s", errors.Join(made, err), said.Bytes()[max(0, said.Len()-3000):])
		}
	}
}

// Stop kills the server.
func (s *S3) Stop() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // it tells of the kill
}
