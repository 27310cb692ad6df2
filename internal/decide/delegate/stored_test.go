package delegate

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"testing"
)

func TestStoredTriesOpenWhole(t *testing.T) {
	for _, name := range []string{"placeholders.json", "placeholders-pools.json"} {
		stored, err := os.ReadFile("testdata/" + name)
		var tries []Try
		var compact bytes.Buffer
		if err := errors.Join(err, json.Unmarshal(stored, &tries), json.Compact(&compact, stored)); err != nil {
			t.Fatal(err)
		}
		if written := encode(tries); written != compact.String() {
			t.Errorf("opened and written, they are %s", written)
		}
	}
}
