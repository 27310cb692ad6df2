package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/test/e2e/stories"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

// narrator prints Unmoor's Events and the writes that reach the clouds, as they appear.
type narrator struct {
	screen   *screen
	clusters []*cluster
	began    time.Time

	mutex sync.Mutex
	// told holds a story and a reason for each Event printed, so that ten like pods take one line.
	told map[[2]string]bool
	// calls is how many of each cloud's writes have been printed.
	calls map[string]int
}

func newNarrator(screen *screen, clusters []*cluster) *narrator {
	return &narrator{screen: screen, clusters: clusters, began: time.Now(), told: map[[2]string]bool{}, calls: map[string]int{}}
}

func (n *narrator) follow(ctx context.Context) {
	for lab.Sleep(ctx, 100*time.Millisecond) == nil {
		n.mutex.Lock()
		n.catchUp(ctx)
		n.mutex.Unlock()
	}
}

// tell prints a line of the demo's own, after whatever led to it.
func (n *narrator) tell(ctx context.Context, scene *stories.Scene, text string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.catchUp(ctx)
	n.print(scene.Name, text)
}

func (n *narrator) catchUp(ctx context.Context) {
	for _, c := range n.clusters {
		calls := c.Cloud.Calls(fakecloud.Grow, fakecloud.Remove)
		for _, call := range calls[n.calls[c.cloud]:] {
			n.print(c.storyOf(call.Pool), describeCall(c.cloud, call))
		}
		n.calls[c.cloud] = len(calls)

		var list corev1.EventList
		if c.Lab.Client.List(ctx, &list, client.MatchingFields{"source": events.Component}) != nil {
			continue // The next look will find the same Events.
		}
		slices.SortFunc(list.Items, func(a, b corev1.Event) int { return strings.Compare(stamp(a), stamp(b)) })
		for _, event := range list.Items {
			story := c.storyOf(event.InvolvedObject.Namespace + event.InvolvedObject.Name)
			key := [2]string{story, event.Reason}
			if event.Reason == string(delegate.Ask) {
				key[1] = event.Message // Each try asks for something else.
			}
			if story != "" && !n.told[key] && matters(event) {
				n.told[key] = true
				n.print(story, event.Reason+": "+event.Message)
			}
		}
	}
}

func (n *narrator) print(story, text string) {
	n.screen.wrapped(fmt.Sprintf("%6.1fs  %-14s", time.Since(n.began).Seconds(), story), shorten(text))
}

// matters leaves out the repairs that no pod waits for, and what the line for a cloud's call has said already.
func matters(event corev1.Event) bool {
	return event.Reason != "ScaledUpGroup" && !strings.Contains(event.Message, "this stops no pod")
}

// stamp is the end of an Event's name: its time in nanoseconds, where its fields have only seconds.
func stamp(event corev1.Event) string { return event.Name[strings.LastIndex(event.Name, ".")+1:] }

func describeCall(cloud string, call fakecloud.Call) string {
	text := fmt.Sprintf("%s: %s %s, size %d -> %d", cloud, call.Operation, call.Pool, call.From, call.To)
	if call.Status >= http.StatusBadRequest {
		text += fmt.Sprintf(", refused with %d", call.Status)
	}
	return text
}

// storyOf finds the story by the start of a namespace's or a pool's name.
func (c *cluster) storyOf(name string) string {
	for _, scene := range c.scenes {
		if strings.HasPrefix(name, scene.Name) {
			return scene.Name
		}
	}
	return ""
}
