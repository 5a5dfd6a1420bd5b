// Package msk signs in to Amazon MSK with IAM:
//
//	cfg, err := config.LoadDefaultConfig(ctx)
//	sasl, err := msk.SASL(cfg)
//	lg, err := kafka.Open(ctx, kafka.Config{Brokers: brokers, Topic: "users", TLS: &tls.Config{}, SASL: sasl})
//
// It is a package of its own so that other programs link nothing of AWS's SDK.
package msk

import (
	"context"
	"errors"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/tabled/tabled/log/kafka"
)

// SASL returns the settings that sign a new token for each connection, with cfg's region and
// credentials. Those are fetched when first needed, and kept until they expire.
func SASL(cfg aws.Config) (*kafka.SASL, error) {
	if cfg.Region == "" || cfg.Credentials == nil {
		return nil, errors.New("msk: give the cluster's region, as AWS_REGION does, and credentials")
	}
	credentials := aws.NewCredentialsCache(cfg.Credentials)
	return &kafka.SASL{Mechanism: kafka.OAuthBearer, Token: func(ctx context.Context) (string, error) {
		token, _, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, cfg.Region, credentials)
		return token, err
	}}, nil
}
