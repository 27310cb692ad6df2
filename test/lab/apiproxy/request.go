package apiproxy

import (
	"net/http"
	"net/url"
	"path"
	"strings"
)

// Request is a call to the API server, in RBAC's terms.
type Request struct {
	// Verb is get, list, watch, create, update, patch or delete.
	Verb string
	// Resource is plural, as in "persistentvolumes". It is empty for discovery and other plain paths.
	Resource, Subresource string
	// Name is empty for list, watch and create.
	Namespace, Name string
	Query           url.Values
	// Body is as sent: JSON or protobuf. Requests() leaves it out.
	Body []byte
}

// Writes reports whether the request asks for a change. A dry run of a create, update or patch does not.
func (r Request) Writes() bool {
	reads := r.Verb == "get" || r.Verb == "list" || r.Verb == "watch" || strings.HasSuffix(r.Resource, "reviews")
	return !reads && !r.Query.Has("dryRun")
}

// String is like "patch persistentvolumeclaims shop/data".
func (r Request) String() string {
	return strings.TrimSpace(r.Verb + " " + path.Join(r.Resource, r.Subresource) + " " + path.Join(r.Namespace, r.Name))
}

var verbs = map[string]string{
	http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
}

func parse(method string, address *url.URL, body []byte) Request {
	request := Request{Verb: verbs[method], Query: address.Query(), Body: body}
	parts := strings.Split(strings.Trim(address.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		parts = parts[3:]
	default:
		return request
	}
	if parts[0] == "namespaces" && len(parts) > 2 {
		request.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	request.Resource, request.Name, request.Subresource = parts[0], parts[1], parts[2]
	switch watch := request.Query.Get("watch"); {
	case watch == "true" || watch == "1":
		request.Verb = "watch"
	case request.Verb == "get" && request.Name == "":
		request.Verb = "list"
	}
	return request
}
