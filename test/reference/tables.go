package main

import (
	"go/ast"
	"go/types"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

var metricConstructor = regexp.MustCompile(`\.New(Gauge|Counter|Histogram|Desc)(Vec|Func)?$`)

// metrics takes a Desc for a gauge. The suite test/e2e/install compares the table with what is served.
func (s source) metrics() string {
	var rows []string
	for _, file := range s.files {
		ast.Inspect(file, func(node ast.Node) bool {
			call, ok := node.(*ast.CallExpr)
			if !ok || !metricConstructor.MatchString(types.ExprString(call.Fun)) {
				return true
			}
			text := func(expression ast.Expr) string { return s.text(file.Name.Name, expression) }
			kind, options := metricConstructor.FindStringSubmatch(types.ExprString(call.Fun))[1], fields(call.Args[0])
			name, help, rest := options["Name"], options["Help"], call.Args[1:]
			if kind == "Desc" {
				kind, name, help, rest = "Gauge", call.Args[0], call.Args[1], call.Args[2:]
			}
			if name == nil {
				return true
			}
			var labels []string
			for label := range fields(options["ConstLabels"]) {
				labels = append(labels, strings.Trim(label, `"`))
			}
			slices.Sort(labels)
			for _, argument := range rest {
				for _, label := range elements(argument) {
					labels = append(labels, text(label))
				}
			}
			rows = append(rows, row(quoted(text(name)), strings.ToLower(kind), quoted(labels...), prose(text(help))))
			return true
		})
	}
	slices.Sort(rows)
	return header("Metric", "Type", "Labels", "Meaning") + strings.Join(rows, "")
}

func alerts() string {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, For          string
				Labels, Annotations map[string]string
			}
		}
	}
	must(0, yaml.Unmarshal(must(os.ReadFile("manifests/chart/files/alerts.yaml")), &file))
	bySeverity := map[string][]string{}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if severity := rule.Labels["severity"]; rule.Alert != "" {
				bySeverity[severity] = append(bySeverity[severity], "["+quoted(rule.Alert)+"]("+strings.TrimPrefix(rule.Annotations["runbook"], "docs/")+")")
			}
		}
	}
	table := header("Severity", "Alerts, each with its runbook")
	for _, severity := range slices.Sorted(maps.Keys(bySeverity)) {
		table += row(severity, strings.Join(bySeverity[severity], ", "))
	}
	return table
}

var places = map[string]string{
	"network": "On the network", "zonal": "In one zone", "nodeLocal": "On the node", "mayOutliveNode": "Perhaps elsewhere too", "": "Unknown",
}

// drivers groups the table in package pins by what it says of each.
func (s source) drivers() string {
	names := map[[2]string][]string{}
	var groups [][2]string
	ast.Inspect(s.files["internal/decide/pins/drivers.go"], func(node ast.Node) bool {
		entry, ok := node.(*ast.KeyValueExpr)
		if !ok || elements(entry.Value) == nil {
			return true
		}
		facts, group := fields(entry.Value), [2]string{places[""], "No"}
		if facts["place"] != nil {
			group[0] = places[types.ExprString(facts["place"])]
		}
		if facts["onDelete"] != nil {
			group[0] += ". Never rewritten, since deleting the PV object may " + s.text("pins", facts["onDelete"])
		}
		if facts["rawBlock"] != nil {
			group[0] += ", with one writer whatever the access modes"
		}
		if facts["fences"] != nil {
			group[1] = "Yes"
		}
		if names[group] == nil {
			groups = append(groups, group)
		}
		names[group] = append(names[group], strings.TrimPrefix(strings.TrimPrefix(s.text("pins", entry.Key), "in-tree/"), "any-name/"))
		return false
	})
	table := header("The data is", "A detach is a fence", "CSI drivers and in-tree sources")
	for _, group := range groups {
		table += row(group[0], group[1], quoted(names[group]...))
	}
	return table
}
