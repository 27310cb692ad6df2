package events

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// eventServer answers in memory, so that the real client and its rate limiter run on the test's clock.
type eventServer struct {
	mutex sync.Mutex
	// status is the answer to a request that is refused, or 0.
	status   int
	reasons  []string
	objects  []string
	requests int
}

func (s *eventServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.requests++; s.status != 0 {
		return &http.Response{StatusCode: s.status, Body: http.NoBody}, nil
	}
	body, _ := io.ReadAll(request.Body)
	var event corev1.Event
	_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &event)
	s.reasons, s.objects = append(s.reasons, event.Reason), append(s.objects, event.InvolvedObject.Name)
	return &http.Response{StatusCode: http.StatusCreated, Header: request.Header, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func (s *eventServer) answer(status int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.status = status
}

func withServer(t *testing.T, test func(t *testing.T, server *eventServer, recorder *Recorder, flush func())) {
	synctest.Test(t, func(t *testing.T) {
		server := &eventServer{}
		recorder, err := Start(t.Context(), &rest.Config{Host: "127.0.0.1", Transport: server})
		if err != nil {
			t.Fatal(err)
		}
		test(t, server, recorder, func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			if err := recorder.Flush(ctx); err != nil {
				t.Fatal(err)
			}
		})
	})
}

func volume(number int) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: fmt.Sprint("pv-", number)}
}

func TestThousandsOfEventsAllArriveOnceAndPaced(t *testing.T) {
	withServer(t, func(t *testing.T, server *eventServer, recorder *Recorder, flush func()) {
		const volumes = 2000
		began := time.Now()
		for i := range 2 * volumes {
			recorder.Warning(volume(i%volumes), "LocalData", "its node is gone")
		}
		recorder.Normal(volume(0), "Repaired", "done")
		flush()
		if len(server.reasons) != volumes+1 {
			t.Errorf("%d Events arrived, want %d", len(server.reasons), volumes+1)
		}
		if took, least := time.Since(began), (volumes-writeBurst)/writesPerSecond*time.Second; took < least || took > least+5*time.Second {
			t.Errorf("they took %s, want about %s", took, least)
		}
		if place := slices.Index(server.reasons, "Repaired"); place > 2*writeBurst {
			t.Errorf("an Event of another reason waited behind %d", place)
		}
	})
}

func TestANewEventDoesNotOvertakeTheBacklogOfItsReason(t *testing.T) {
	withServer(t, func(t *testing.T, server *eventServer, recorder *Recorder, flush func()) {
		const backlog = 2000
		for i := range backlog {
			recorder.Warning(volume(i), "LocalData", "its node is gone")
		}
		time.Sleep(backlog / writesPerSecond * time.Second * 3 / 4)
		recorder.Warning(volume(backlog), "LocalData", "its node is gone")
		flush()
		if place := slices.Index(server.objects, volume(backlog).Name); place < backlog-workers {
			t.Errorf("it arrived after %d of %d", place, backlog)
		}
	})
}

func TestAnEventIsRetriedThroughAnOutage(t *testing.T) {
	withServer(t, func(t *testing.T, server *eventServer, recorder *Recorder, flush func()) {
		server.answer(http.StatusServiceUnavailable)
		recorder.Warning(volume(0), "LocalData", "its node is gone")
		time.Sleep(time.Minute)
		server.answer(0)
		if flush(); len(server.reasons) != 1 {
			t.Errorf("%d Events arrived, want 1", len(server.reasons))
		}
	})
}

func TestAnEventThatWasNotWrittenIsNoRepeat(t *testing.T) {
	withServer(t, func(t *testing.T, server *eventServer, recorder *Recorder, flush func()) {
		for _, status := range []int{http.StatusServiceUnavailable, 0} {
			server.answer(status)
			recorder.Warning(volume(0), "LocalData", "its node is gone")
			flush()
		}
		if len(server.reasons) != 1 {
			t.Errorf("%d Events arrived, want 1", len(server.reasons))
		}
	})
}

func TestARefusalIsNotRetried(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge} {
		withServer(t, func(t *testing.T, server *eventServer, recorder *Recorder, flush func()) {
			server.answer(status)
			for range 100 {
				recorder.Warning(volume(0), "LocalData", "its node is gone")
				time.Sleep(10 * time.Second)
			}
			if flush(); server.requests != 1 {
				t.Errorf("status %d: %d requests, want 1", status, server.requests)
			}
		})
	}
}
