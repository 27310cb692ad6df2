package aws

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"unmoor.io/unmoor/scaler/internal/cloud"
)

// translate marks the errors that prove that a call had no effect. It drops the request ID from them,
// which would make each repeat of a message look new.
func (p *provider) translate(limit cloud.Bucket, err error) error {
	reply, answered := errors.AsType[*smithyhttp.ResponseError](err)
	refusal, refused := errors.AsType[smithy.APIError](err)
	if !answered || !refused {
		return err
	}
	code, status := refusal.ErrorCode(), reply.HTTPStatusCode()
	if _, throttled := retry.DefaultThrottleErrorCodes[code]; throttled || status == http.StatusTooManyRequests {
		return p.limiter.Pause(limit, reply.Response.Header)
	}
	message := code + ": " + refusal.ErrorMessage()
	kind := shortage(message)
	switch {
	case code == "ScalingActivityInProgress", code == "ResourceContention":
		kind = cloud.ErrConflict
	case status < http.StatusBadRequest, status >= http.StatusInternalServerError,
		status == http.StatusRequestTimeout, strings.HasPrefix(code, "Idempotent"):
		return err
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		kind = cloud.ErrDenied
	case strings.Contains(code, "NotFound"), strings.Contains(message, "not found"):
		kind = cloud.ErrNotFound
	case kind == nil:
		kind = cloud.ErrRejected
	}
	return fmt.Errorf("%w: %s", kind, message)
}

// shortage recognises a lack of capacity or quota. Scaling activities tell of it only in prose.
func shortage(message string) error {
	message = strings.ToLower(message)
	mentions := func(fragments ...string) bool {
		return slices.ContainsFunc(fragments, func(fragment string) bool { return strings.Contains(message, fragment) })
	}
	switch {
	case mentions("are already running", "limitexceeded", "vcpu limit", "maxspotinstancecountexceeded", "max spot instance count exceeded", "quota"):
		return cloud.ErrQuota
	case mentions("do not have sufficient", "no spot capacity", "insufficientinstancecapacity", "insufficient capacity", "unfulfillablecapacity",
		"spotmaxpricetoolow", "insufficientfreeaddressesinsubnet", "not enough free addresses"):
		return cloud.ErrNoCapacity
	}
	return nil
}

// launchError is the error for a launch that AWS gave up on.
func launchError(message string) error {
	return fmt.Errorf("%w: %s", cmp.Or(shortage(message), cloud.ErrRejected), message)
}
