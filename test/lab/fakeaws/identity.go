package fakeaws

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"unmoor.io/unmoor/test/lab/fakecloud"
)

// The access keys that each way of signing in leads to. Call.Caller holds one.
const (
	StaticKey      = "AKIDSTATIC"
	WebIdentityKey = "ASIAWEBIDENTITY"
	PodIdentityKey = "ASIAPODIDENTITY"
)

const podIdentityPath = "/v1/credentials"

// PodIdentityURL is the value for AWS_CONTAINER_CREDENTIALS_FULL_URI.
func (c *Cloud) PodIdentityURL() string {
	return c.server.URL + podIdentityPath
}

func accessKey(r *http.Request) string {
	_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	key, _, _ := strings.Cut(scope, "/")
	return key
}

func expiry() string {
	return timestamp(time.Now().Add(time.Hour))
}

func assumeRole(form url.Values) fakecloud.Reply {
	if form.Get("WebIdentityToken") == "" {
		return queryError(http.StatusBadRequest, "InvalidIdentityToken", "The token is empty.")
	}
	type credentials struct {
		AccessKeyID                               string `xml:"AccessKeyId"`
		SecretAccessKey, SessionToken, Expiration string
	}
	return queryResult("AssumeRoleWithWebIdentity", struct{ Credentials credentials }{
		credentials{WebIdentityKey, "fake", "fake", expiry()},
	})
}

func servePodIdentity(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") == "" {
		http.Error(w, "Service account token cannot be empty", http.StatusBadRequest)
		return
	}
	jsonReply(http.StatusOK, map[string]string{
		"AccessKeyId": PodIdentityKey, "SecretAccessKey": "fake", "Token": "fake", "Expiration": expiry(),
	}).Send(w)
}
