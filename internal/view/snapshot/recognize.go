package snapshot

import (
	"bytes"
	"fmt"
	"regexp"
)

var (
	// isAside is true of what may hold objects that are not the cluster's: logs, documents, and what Rancher's tools take from a node.
	isAside         = regexp.MustCompile(`(?i)\.(log(\.\d+)?|md)(\.gz)?$|(^|/)(nodes/[^/]+\.zip$|pod-manifests/)`).MatchString
	manifestName    = regexp.MustCompile(`(?i)\.(json|ya?ml)(\.gz)?$`)
	inRancherBundle = regexp.MustCompile(`\byamls/(cluster|namespaced)/`)

	// startsInFlowStyle matches JSON, and YAML that opens with a bracket.
	startsInFlowStyle = regexp.MustCompile(`^(\s|#.*\n|-)*[{\[]`)
	described         = regexp.MustCompile(`(?m)^Name:[ \t]+\S+\s*\n(Namespace|Roles|Labels|IsDefaultClass|Priority|Selector):`)
	table             = regexp.MustCompile(`(?m)^(NAMESPACE|NAME|LAST SEEN)[ \t]+[A-Z]{3}`)
)

// mentionsObjects looks for an apiVersion key. In block YAML only indentation or a dash precedes it.
func mentionsObjects(head []byte) bool {
	for text := range bytes.Lines(head) {
		if bytes.HasPrefix(bytes.TrimLeft(text, ` -"'`), []byte("apiVersion")) {
			return true
		}
	}
	return bytes.Contains(head, []byte("apiVersion")) && startsInFlowStyle.Match(head)
}

// checkPrinted recognizes what kubectl prints for people, also after a few lines such as a prompt.
func checkPrinted(head []byte) error {
	const advice = "this is %s, which leaves out what Unmoor needs; use the output of `unmoor snapshot`, or of " +
		"`kubectl get nodes,pods,pv,pvc,sc,csinodes,csidrivers,csistoragecapacities,volumeattachments,ds,sts,svc,ns,events,leases,clusterrolebindings -A -o yaml`"
	switch head = head[:min(len(head), 1024)]; {
	case described.Match(head):
		return fmt.Errorf(advice, "the output of `kubectl describe`")
	case table.Match(head):
		return fmt.Errorf(advice, "a table from `kubectl get`")
	}
	return nil
}
