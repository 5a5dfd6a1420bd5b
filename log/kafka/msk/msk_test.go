package msk_test

import (
	"context"
	"encoding/base64"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/kafka/msk"
)

func TestTokensAreSignedWithKeptCredentials(t *testing.T) {
	fetches := 0
	cfg := aws.Config{Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		fetches++
		return aws.Credentials{AccessKeyID: "AKID", SecretAccessKey: "hunter2"}, nil
	})}
	if _, err := msk.SASL(cfg); err == nil {
		t.Error("no region is needed")
	}
	cfg.Region = "eu-west-1"
	sasl, err := msk.SASL(cfg)
	if err != nil || sasl.Mechanism != kafka.OAuthBearer {
		t.Fatal(sasl, err)
	}
	for range 2 {
		token, err := sasl.Token(t.Context())
		signed, _ := base64.RawURLEncoding.DecodeString(token)
		_, rawQuery, _ := strings.Cut(string(signed), "?")
		query, _ := url.ParseQuery(rawQuery)
		if err != nil || query.Get("Action") != "kafka-cluster:Connect" || query.Get("X-Amz-Signature") == "" ||
			!strings.HasSuffix(query.Get("X-Amz-Credential"), "/eu-west-1/kafka-cluster/aws4_request") || fetches != 1 {
			t.Errorf("after %d fetches the token holds %q, %v", fetches, signed, err)
		}
	}
}
