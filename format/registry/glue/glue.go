// Package glue looks schemas up in AWS Glue's registry, for package registry:
//
//	cfg, err := config.LoadDefaultConfig(ctx)
//	schemas, err := glue.New(cfg)
//	decoder, err := registry.Open(registry.Config{Glue: schemas})
//
// It is a package of its own so that other programs link nothing of AWS's SDK. It needs the
// permission glue:GetSchemaVersion. It signs that one request with the SDK's signer, since
// the SDK's client for all of Glue is larger than the rest of tabled.
package glue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/tabled/tabled/log"
)

const maxAnswerBytes = 4 << 20

var regionPattern = regexp.MustCompile(`^[a-z]+(-[a-z0-9]+)+$`)

// Schemas is the registries of one region. It is safe for concurrent use.
type Schemas struct {
	cfg      aws.Config
	endpoint string
}

// New returns the schemas of cfg's region, or of its BaseEndpoint. It makes no request.
func New(cfg aws.Config) (*Schemas, error) {
	if !regionPattern.MatchString(cfg.Region) || cfg.Credentials == nil {
		return nil, errors.New("glue: give a region, such as eu-west-1, and credentials")
	}
	endpoint := "https://glue." + cfg.Region + ".amazonaws.com"
	if cfg.BaseEndpoint != nil {
		endpoint = *cfg.BaseEndpoint
	} else if strings.HasPrefix(cfg.Region, "cn-") {
		endpoint += ".cn"
	}
	if cfg.HTTPClient == nil {
		cfg.HTTPClient = http.DefaultClient
	}
	return &Schemas{cfg, endpoint}, nil
}

// Schema returns the schema that has a version's UUID. Its Type is AVRO, JSON or PROTOBUF.
func (s *Schemas) Schema(ctx context.Context, version string) (log.Schema, error) {
	req, err := s.request(ctx, version)
	if err != nil {
		return log.Schema{}, err
	}
	resp, err := s.cfg.HTTPClient.Do(req)
	if err != nil {
		return log.Schema{}, fmt.Errorf("AWS Glue is out of reach: %w", err)
	}
	defer resp.Body.Close()
	var answer struct {
		SchemaDefinition, DataFormat string
		Error                        string `json:"__type"`
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes)).Decode(&answer)
	// AWS's own message may quote the request, with its token.
	switch kind := answer.Error[strings.LastIndexByte(answer.Error, '#')+1:]; {
	case kind == "EntityNotFoundException":
		return log.Schema{}, fmt.Errorf("AWS Glue in %s does not know it; check the region and the account", s.cfg.Region)
	case kind == "AccessDeniedException", kind == "UnrecognizedClientException", resp.StatusCode == http.StatusForbidden:
		return log.Schema{}, fmt.Errorf("%w by AWS Glue; check the credentials, and that they allow glue:GetSchemaVersion", log.ErrDenied)
	case resp.StatusCode != http.StatusOK || err != nil || answer.SchemaDefinition == "":
		return log.Schema{}, fmt.Errorf("AWS Glue answered with status %d %.60q, and no schema", resp.StatusCode, kind)
	}
	return log.Schema{Type: answer.DataFormat, Definition: answer.SchemaDefinition}, nil
}

func (s *Schemas) request(ctx context.Context, version string) (*http.Request, error) {
	body, err := json.Marshal(map[string]string{"SchemaVersionId": version})
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AWSGlue.GetSchemaVersion")
	credentials, err := s.cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: get credentials for AWS Glue: %w", log.ErrDenied, err)
	}
	sum := sha256.Sum256(body)
	return req, v4.NewSigner().SignHTTP(ctx, credentials, req, hex.EncodeToString(sum[:]), "glue", s.cfg.Region, time.Now())
}
