package outages

import (
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
)

func TestOnlyThatAMachineRunsOutlastsFailedCalls(t *testing.T) {
	answers := map[string]api.Power{"runs": api.PowerRunning, "stopped": api.PowerStopped}
	var machines []*api.NodeOutage
	for id, power := range answers {
		machines = append(machines, &api.NodeOutage{Spec: api.NodeOutageSpec{ProviderID: id}, Status: api.NodeOutageStatus{Machine: power}})
	}
	clock, d := clocktesting.NewFakeClock(time.Unix(1e9, 0)), &recovery.Decisions{View: cluster.NewView()}
	cloud := &Cloud{Clock: clock, Power: func(context.Context, []string) (map[string]api.Power, error) { return answers, nil }}
	if got := cloud.ask(t.Context(), d, machines); !maps.Equal(got, answers) {
		t.Fatalf("got %v, want %v", got, answers)
	}
	cloud.Power = func(context.Context, []string) (map[string]api.Power, error) { return nil, errors.New("throttled") }
	for _, want := range []map[string]api.Power{{"runs": api.PowerRunning}, {}} {
		clock.Step(6 * time.Minute)
		if got := cloud.ask(t.Context(), d, machines); !maps.Equal(got, want) {
			t.Errorf("after failed calls: got %v, want %v", got, want)
		}
	}
}
