package scaler

import (
	"context"
	"fmt"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/aws"
	"unmoor.io/unmoor/scaler/internal/azure"
)

// NewPowerReader returns a function that asks the cloud whether machines are on, in a pool or not.
// It needs only the right to read them, and contacts nothing until it is called.
//
// The answer holds, under the provider IDs as given, only the machines that the cloud is certain about.
// A partial answer comes with the error. The function neither retries nor sets a deadline.
//
// Azure gives a deleted machine's provider ID to a new one. An answer is about the machine that has
// the ID now, so Running may describe a successor, and Terminated says nothing of a later Node.
func NewPowerReader(ctx context.Context, provider string) (func(ctx context.Context, providerIDs []string) (map[string]api.Power, error), error) {
	switch provider {
	case clouds.AWS:
		return aws.NewPowerReader(ctx)
	case clouds.Azure:
		return azure.NewPowerReader()
	}
	return nil, fmt.Errorf("--cloud-provider=%s: want aws or azure", provider)
}
