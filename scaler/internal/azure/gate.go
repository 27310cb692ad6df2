package azure

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"unmoor.io/unmoor/scaler/internal/cloud"
)

// Resource Manager's documented limits for one identity in a subscription, and Compute's for lists.
var (
	allReads  = cloud.Bucket{Name: "reads", Size: 250, Refill: time.Second / 25}
	allWrites = cloud.Bucket{Name: "writes", Size: 200, Refill: time.Second / 10}
	setLists  = cloud.Bucket{Name: "lists", Size: 1080, Refill: time.Minute / 360}
)

// setReads and setWrites are Compute's documented limits for each scale set.
func setReads(set string) cloud.Bucket {
	return cloud.Bucket{Name: "read " + strings.ToLower(set), Size: 36, Refill: time.Minute / 12}
}

// Growth and removal have a bucket each, so that clean-up cannot delay growth.
func setWrites(purpose, set string) cloud.Bucket {
	return cloud.Bucket{Name: purpose + " " + set, Size: 12, Refill: time.Minute / 4}
}

// bucketsOf gives the limit that a request shares with the fewest others, and the subscription's.
func bucketsOf(request *http.Request) (own, shared cloud.Bucket) {
	resource := strings.ToLower(request.URL.Path)
	_, rest, inSets := strings.Cut(resource, "/virtualmachinescalesets")
	set, below, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
	own = allReads
	switch {
	case request.Method == http.MethodPatch:
		return setWrites("grow", set), allWrites
	case request.Method != http.MethodGet:
		return setWrites("remove", set), allWrites
	case inSets && set == "":
		own = setLists
	case inSets && below == "":
		own = setReads(set)
	case inSets:
		own.Name = "machines " + set
	case strings.HasSuffix(resource, "/virtualmachines"):
		own.Name = "machines " + request.URL.Query().Get("$filter")
	default:
		own.Name = path.Dir(resource)
	}
	return own, allReads
}

// gate passes every request through the rate limits, those for next pages and operations included.
type gate struct {
	limiter *cloud.Limiter
	host    string
}

func (g gate) Do(request *policy.Request) (*http.Response, error) {
	// The SDK would take the token to any host that a reply links to.
	if host := request.Raw().URL.Hostname(); !strings.EqualFold(host, g.host) {
		return nil, fmt.Errorf("a reply links to %s, which is not the Resource Manager endpoint %s", host, g.host)
	}
	own, shared := bucketsOf(request.Raw())
	if err := g.limiter.Take(own, shared); err != nil {
		return nil, err
	}
	reply, err := request.Next()
	if err != nil || reply.StatusCode != http.StatusTooManyRequests {
		return reply, err
	}
	runtime.Drain(reply)
	return nil, g.limiter.Pause(own, reply.Header)
}

// fault is Resource Manager's form of an error.
type fault struct {
	Code    string  `json:"code"`
	Message string  `json:"message"`
	Details []fault `json:"details"`
}

func (f fault) String() string {
	parts := []string{f.Code, f.Message}
	for _, detail := range f.Details {
		parts = append(parts, detail.String())
	}
	return strings.Join(parts, ": ")
}

// shortage recognises a lack of capacity or quota.
func (f fault) shortage() error {
	text := strings.ToLower(f.String())
	switch {
	case strings.Contains(text, "quota"):
		return cloud.ErrQuota
	case strings.Contains(text, "allocationfailed"), strings.Contains(text, "overconstrained"),
		strings.Contains(text, "skunotavailable"), strings.Contains(text, "subnetisfull"):
		return cloud.ErrNoCapacity
	}
	return nil
}

// launchError is the error for a launch that Azure gave up on.
func (f fault) launchError() error {
	if kind := f.shortage(); kind != nil {
		return fmt.Errorf("%w: %s", kind, f)
	}
	return errors.New(f.String())
}

// notFoundCodes are Azure's word that a resource is gone. A bare 404 may come from a wrong endpoint.
var notFoundCodes = []string{"NotFound", "ResourceNotFound", "ParentResourceNotFound"}

// translate marks the errors that prove that a call had no effect, and puts the SDK's on one line.
func translate(err error) error {
	if refusal, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok {
		return fmt.Errorf("%w: %s", cloud.ErrDenied, strings.Join(strings.Fields(strings.ReplaceAll(refusal.Error(), "--", "")), " "))
	}
	reply, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	var body struct {
		Error fault `json:"error"`
	}
	if runtime.UnmarshalAsJSON(reply.RawResponse, &body) != nil || body.Error.Code == "" {
		body.Error = fault{Code: reply.ErrorCode, Message: reply.RawResponse.Status}
	}
	cause, status := body.Error, reply.StatusCode
	kind := cause.shortage()
	switch {
	case status < http.StatusBadRequest, status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
		return fmt.Errorf("status %d: %s", status, cause)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		kind = cloud.ErrDenied
	case slices.Contains(notFoundCodes, cause.Code), strings.Contains(cause.Message, "not an active"):
		kind = cloud.ErrNotFound
	case kind != nil:
	case status == http.StatusPreconditionFailed, status == http.StatusConflict && cause.Code != "OperationNotAllowed" && cause.Code != "ScopeLocked":
		kind = cloud.ErrConflict
	default:
		kind = cloud.ErrRejected
	}
	return fmt.Errorf("%w: %s", kind, cause)
}
