package autoscalers

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

const (
	lastUpdated       = "cluster-autoscaler.kubernetes.io/last-updated"
	lastUpdatedLayout = "2006-01-02 15:04:05.999999999 -0700 MST"
	// statusLife is many of Cluster Autoscaler's scan intervals, and covers its restart.
	statusLife = 5 * time.Minute
)

// Status is Cluster Autoscaler's status ConfigMap. The zero value stands for none.
type Status struct {
	ClusterWide struct {
		Health struct{ Status string }
	}
	NodeGroups []Group

	// silentSince is set, and nothing else, if Cluster Autoscaler no longer writes its status.
	silentSince time.Time
}

// Group is a node group in the Status.
type Group struct {
	Name   string
	Health struct {
		Status                       string
		CloudProviderTarget, MaxSize int
	}
	ScaleUp struct {
		Status      string
		BackoffInfo struct{ ErrorCode, ErrorMessage string }
	}
}

// plainGroup matches a group in the plain text that versions before 1.30 write.
var plainGroup = regexp.MustCompile(`Name: +(\S+)\s+Health: +(\w+) .*cloudProviderTarget=(\d+) .*maxSize=(\d+)(?s:.*?)ScaleUp: +(\w+)`)

// StatusIn reads the status in Cluster Autoscaler's namespace. One in any other may be a tenant's.
func StatusIn(view *cluster.View, namespace string, now time.Time) Status {
	config := view.ConfigMaps[cluster.Key{Namespace: namespace, Name: cluster.StatusConfigMapName}]
	if config == nil {
		return Status{}
	}
	var status Status
	if since := SilentSince(config, now); !since.IsZero() {
		return Status{silentSince: since}
	}
	if yaml.Unmarshal([]byte(config.Data["status"]), &status) == nil && len(status.NodeGroups) > 0 {
		return status
	}
	for _, match := range plainGroup.FindAllStringSubmatch(config.Data["status"], -1) {
		group := Group{Name: match[1]}
		group.Health.Status, group.ScaleUp.Status = match[2], match[5]
		group.Health.CloudProviderTarget, _ = strconv.Atoi(match[3])
		group.Health.MaxSize, _ = strconv.Atoi(match[4])
		status.NodeGroups = append(status.NodeGroups, group)
	}
	return status
}

// SilentSince returns the time of a status that Cluster Autoscaler no longer writes, and zero while it does.
func SilentSince(config *corev1.ConfigMap, now time.Time) time.Time {
	if updated, err := time.Parse(lastUpdatedLayout, config.Annotations[lastUpdated]); err == nil && now.Sub(updated) > statusLife {
		return updated
	}
	return time.Time{}
}

// Obstacles says, in sentences, what the status shows of why a node does or does not come.
func (s Status) Obstacles() []string {
	var sentences []string
	if !s.silentSince.IsZero() {
		return []string{fmt.Sprintf("Cluster Autoscaler last wrote its status at %s, so it may not be running.", s.silentSince.UTC().Format(time.RFC3339))}
	}
	if s.ClusterWide.Health.Status == "Unhealthy" {
		sentences = append(sentences, "Cluster Autoscaler finds too many nodes unready, and scales nothing.")
	}
	byState := map[string][]string{}
	var states []string
	for _, group := range s.NodeGroups {
		if state := group.state(); state != "" {
			if !slices.Contains(states, state) {
				states = append(states, state)
			}
			byState[state] = append(byState[state], group.Name[strings.LastIndexByte(group.Name, '/')+1:])
		}
	}
	for _, state := range states {
		sentences = append(sentences, fmt.Sprintf("Cluster Autoscaler reports %s as %s.", terminal.Abridge(byState[state]), state))
	}
	return sentences
}

func (g Group) state() string {
	switch backoff := g.ScaleUp.BackoffInfo; {
	case g.ScaleUp.Status == "Backoff" && backoff.ErrorCode+backoff.ErrorMessage != "":
		return fmt.Sprintf(`backed off: "%s"`, strings.TrimSpace(backoff.ErrorCode+" "+backoff.ErrorMessage))
	case g.ScaleUp.Status == "Backoff":
		return "backed off"
	case g.Health.Status == "Unhealthy":
		return "unhealthy"
	case g.ScaleUp.Status == "InProgress":
		return "growing"
	case g.Health.CloudProviderTarget >= g.Health.MaxSize:
		return "at the maximum size"
	case g.Health.CloudProviderTarget == 0:
		return "empty"
	}
	return ""
}
