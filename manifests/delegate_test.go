package manifests_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"unmoor.io/unmoor/internal/decide/delegate"
)

func TestDelegateAddsOnlyWhatPlaceholdersNeed(t *testing.T) {
	usual := rights(t, "unmoor", "scaler.mode=off")
	added := slices.DeleteFunc(rights(t, "unmoor", "scaler.mode=delegate"), func(right string) bool { return slices.Contains(usual, right) })
	slices.Sort(added)
	if diff := cmp.Diff([]string{"create pods here", "delete pods here", "get priorityclasses " + delegate.PriorityClass, "watch csinodes"}, added); diff != "" {
		t.Errorf("the added rights differ:\n%s", diff)
	}
	if !strings.Contains(must(template(t, "--set=scaler.mode=delegate"))(t), "--placeholder-image="+delegate.DefaultImage) {
		t.Errorf("the chart's default image is not %s", delegate.DefaultImage)
	}
}

// The class owns the placeholders, so those of a live run go with it.
func TestADryRunHasNoPriorityClass(t *testing.T) {
	for _, value := range []string{"dryRun", "scaler.dryRun"} {
		if strings.Contains(must(template(t, "--set=scaler.mode=delegate,"+value+"=true"))(t), "kind: PriorityClass") {
			t.Errorf("%s leaves the PriorityClass", value)
		}
	}
}
