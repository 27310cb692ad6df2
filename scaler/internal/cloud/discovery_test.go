package cloud_test

import (
	"strings"
	"testing"

	"unmoor.io/unmoor/scaler/internal/cloud"
)

func TestParseDiscovery(t *testing.T) {
	for _, test := range []struct {
		provider, selector, nodes string
		want                      cloud.Discovery
	}{
		{"aws", "asg:tag=k8s.io/a,b=c=d", "0:3:team:ci", cloud.Discovery{
			Selectors: []cloud.Selector{{Tags: map[string]string{"k8s.io/a": "", "b": "c=d"}}},
			Named:     []cloud.NamedPool{{Name: "team:ci", Max: 3}},
		}},
		{"azure", "label:Cluster=Prod,min=1,max=5", "2:2:p", cloud.Discovery{
			Selectors: []cloud.Selector{{Tags: map[string]string{"cluster": "Prod"}, Min: new(int32(1)), Max: new(int32(5))}},
			Named:     []cloud.NamedPool{{Name: "p", Min: 2, Max: 2}},
		}},
	} {
		got, err := cloud.ParseDiscovery(test.provider, []string{test.selector}, []string{test.nodes})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, test.selector, got, test.want)
	}
}

func TestParseDiscoveryNamesTheMistake(t *testing.T) {
	for _, test := range []struct{ provider, selectors, nodes, want string }{
		{"gce", "", "0:1:p", "--cloud-provider=gce: want aws or azure"},
		{"aws", "", "", "want --node-group-auto-discovery or --nodes"},
		{"aws", "label:a=b", "", "--node-group-auto-discovery=label:a=b: want asg:tag="},
		{"aws", "asg:tag=", "", "want asg:tag="},
		{"aws", "asg:tag=a,,b", "", "want asg:tag="},
		{"aws", "asg:tag=a=1,a=2", "", "want the tag a once"},
		{"azure", "asg:tag=a", "", "want label:"},
		{"azure", "label:a", "", "want label:"},
		{"azure", "label:a=1,A=2", "", "want the tag a once"},
		{"azure", "label:min=0,max=3", "", "every scale set would match"},
		{"azure", "label:a=b,min=x", "", `for min, not "x"`},
		{"azure", "label:a=b,min=3,max=2", "", "want min no greater than max"},
		{"aws", "", "1:p", "--nodes=1:p: want MIN:MAX:NAME"},
		{"aws", "", "1:2:", "want MIN:MAX:NAME"},
		{"aws", "", "-1:2:p", `for MIN, not "-1"`},
		{"aws", "", "0:9999999999:p", "for MAX"},
		{"aws", "", "3:2:p", "want MIN no greater than MAX"},
		{"azure", "", "0:1:p 0:2:P", "want each pool named once"},
	} {
		_, err := cloud.ParseDiscovery(test.provider, strings.Fields(test.selectors), strings.Fields(test.nodes))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got error %v", test, err)
		}
	}
}
