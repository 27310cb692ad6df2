package fakeazure

import (
	"net/http"
	"strconv"
	"time"
)

// The tokens that each way of signing in leads to. Call.Caller holds one.
const (
	ServicePrincipalToken = "service-principal"
	WorkloadIdentityToken = "workload-identity"
	ManagedIdentityToken  = "managed-identity"
)

const (
	clientSecret        = "fake"
	managedIdentityPath = "/msi/token"
)

// ManagedIdentityEnv points a managed identity at the fake, and so away from the metadata address.
func (c *Cloud) ManagedIdentityEnv() []string {
	return []string{"IDENTITY_ENDPOINT=" + c.server.URL + managedIdentityPath, "IDENTITY_HEADER=fake"}
}

func serveOpenIDConfiguration(w http.ResponseWriter, r *http.Request) {
	authority := "https://" + r.Host + "/" + tenant
	jsonReply(http.StatusOK, map[string]string{
		"issuer":                 authority + "/v2.0",
		"authorization_endpoint": authority + "/oauth2/v2.0/authorize",
		"token_endpoint":         authority + "/oauth2/v2.0/token",
	}).Send(w)
}

type token struct {
	AccessToken string `json:"access_token"`
	Type        string `json:"token_type"`
	ExpiresIn   int    `json:"expires_in,omitempty"`
	ExpiresOn   string `json:"expires_on,omitempty"`
}

func serveToken(w http.ResponseWriter, r *http.Request) {
	issued := token{Type: "Bearer", ExpiresIn: 3600}
	switch {
	case r.PostFormValue("client_assertion") != "":
		issued.AccessToken = WorkloadIdentityToken
	case r.PostFormValue("client_secret") == clientSecret:
		issued.AccessToken = ServicePrincipalToken
	default:
		jsonReply(http.StatusUnauthorized, map[string]string{
			"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret provided.",
		}).Send(w)
		return
	}
	jsonReply(http.StatusOK, issued).Send(w)
}

// serveManagedIdentity ends the token with the client ID of a user-assigned identity.
func serveManagedIdentity(w http.ResponseWriter, r *http.Request) {
	jsonReply(http.StatusOK, token{
		AccessToken: ManagedIdentityToken + r.URL.Query().Get("client_id"),
		Type:        "Bearer",
		ExpiresOn:   strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10),
	}).Send(w)
}
