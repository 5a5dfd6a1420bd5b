// Package s3 keeps snapshots in Amazon S3, or in a store that is compatible with it.
//
//	store, err := s3.Open(s3.Config{Bucket: "snapshots", Prefix: "prod"})
//	info, err := table.SaveSnapshot(ctx, users, store, 3)
package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// partBytes is also the memory of an upload. S3 takes 10,000 parts, and so 640 GiB.
const partBytes = 64 << 20

// Config says where the snapshots are.
type Config struct {
	Bucket string
	// Prefix, unless empty, is the folder in the bucket.
	Prefix string
	// Endpoint is the URL of a store other than Amazon's. If it or Region is empty, the
	// variable AWS_ENDPOINT_URL or AWS_REGION gives it.
	Endpoint, Region string
	// If AccessKeyID is empty, the keys come from AWS's usual variables or its credentials file.
	AccessKeyID, SecretAccessKey string
	// UseRole takes the keys of the machine's or the pod's IAM role instead.
	UseRole bool
}

// Store is a [table.SnapshotStore]. It needs no closing.
type Store struct {
	client         *minio.Client
	bucket, prefix string
}

var _ table.SnapshotStore = (*Store)(nil)

// Open returns a store, without touching it.
func Open(cfg Config) (*Store, error) {
	// The errors of url.Parse repeat the URL, which may hold a secret.
	endpoint, err := url.Parse(cmp.Or(cfg.Endpoint, os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.User != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("S3's endpoint is https://host or http://host:port, with no path or credentials")
	} else if cfg.Bucket == "" {
		return nil, errors.New("the snapshots' bucket is missing; give its name")
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	if cfg.UseRole {
		keys = credentials.NewIAM("")
	} else if cfg.AccessKeyID != "" {
		keys = credentials.NewStaticV4(cfg.AccessKeyID, cfg.SecretAccessKey, "")
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: cmp.Or(cfg.Region, os.Getenv("AWS_REGION")), MaxRetries: 4,
	})
	if err != nil {
		return nil, fmt.Errorf("S3's endpoint: %w", err)
	}
	return &Store{client, cfg.Bucket, strings.TrimPrefix(strings.Trim(cfg.Prefix, "/")+"/", "/")}, nil
}

// String returns s3://bucket/prefix.
func (s *Store) String() string { return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix, "/") }

// Put implements [table.SnapshotStore].
func (s *Store) Put(ctx context.Context, name string, data io.Reader) error {
	// The client would take a stream that is cut short for one that has ended.
	size, source := int64(-1), &strictReader{data: data}
	if small, ok := data.(*bytes.Reader); ok {
		size = int64(small.Len())
	}
	_, err := s.client.PutObject(ctx, s.bucket, s.prefix+name, source, size, minio.PutObjectOptions{PartSize: partBytes})
	return cmp.Or(source.err, s.explain(err))
}

type strictReader struct {
	data io.Reader
	err  error
}

func (r *strictReader) Read(p []byte) (int, error) {
	n, err := r.data.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err, err = err, errors.New("the snapshot is cut short")
	}
	return n, err
}

// Get implements [table.SnapshotStore].
func (s *Store) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+name, minio.GetObjectOptions{})
	return body, s.explain(err)
}

// List implements [table.SnapshotStore].
func (s *Store) List(ctx context.Context, prefix string) (names []string, _ error) {
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix + prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, s.explain(object.Err)
		}
		names = append(names, strings.TrimPrefix(object.Key, s.prefix))
	}
	return names, context.Cause(ctx)
}

// Delete implements [table.SnapshotStore].
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.explain(s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}))
}

func (s *Store) explain(err error) error {
	switch answer := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case answer.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w: %s: %s; check the keys, such as AWS_ACCESS_KEY_ID, and their rights", log.ErrDenied, s, answer.Code)
	case answer.Code == "NoSuchKey":
		return fmt.Errorf("%s: %w", s, fs.ErrNotExist)
	}
	return fmt.Errorf("%s: %w", s, err)
}
