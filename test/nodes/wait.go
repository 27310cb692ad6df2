//go:build linux

package nodes

import (
	"context"
	"fmt"
	"time"

	"unmoor.io/unmoor/test/lab"
)

// pollInterval is long, since dozens of waits share the cores with the kubelets.
const pollInterval = 500 * time.Millisecond

// Await polls until check returns nil. After the timeout it returns check's last error.
func Await(ctx context.Context, timeout time.Duration, check func() error) error {
	for deadline := time.Now().Add(timeout); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) || lab.Sleep(ctx, pollInterval) != nil {
			return fmt.Errorf("within %s: %w", timeout, err)
		}
	}
}
