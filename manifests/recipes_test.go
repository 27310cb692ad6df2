package manifests_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheManualsValuesRenderSomethingOtherThanTheDefaults(t *testing.T) {
	var pages string
	for _, page := range []string{"install", "local-data", "operating", "scaler"} {
		pages += read(t, "../docs/"+page+".md")
	}
	recipes := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(pages, -1)
	if len(recipes) == 0 {
		t.Fatal("the pages have no values")
	}
	defaults, values := must(template(t))(t), filepath.Join(t.TempDir(), "values.yaml")
	for _, recipe := range recipes {
		if err := os.WriteFile(values, []byte(recipe[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		if rendered, err := template(t, "--values", values); err != nil || rendered == defaults {
			t.Errorf("these values fail, or change nothing: %v\n%s", err, recipe[1])
		}
	}
}
