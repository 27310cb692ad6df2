package dependencies

import (
	"slices"
	"strings"
	"unicode"

	"unmoor.io/unmoor/internal/cluster"
)

// commonWords tell no driver or operator from another.
var commonWords = strings.Fields(`com org net dev k8s kubernetes kube system sigs csi driver plugin node nodeplugin agent storage
	attacher provisioner controller manager operator cluster apps core helm`)

// wordsOf returns the telling words of some names.
func wordsOf(names ...string) []string {
	words := strings.FieldsFunc(strings.ToLower(strings.Join(names, " ")), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	words = slices.DeleteFunc(words, func(word string) bool { return len(word) < 3 || slices.Contains(commonWords, word) })
	slices.Sort(words)
	return slices.Compact(words)
}

// matches counts the words in the text. Names run them together, as in csi-azuredisk-controller.
func matches(words []string, text string) (count int) {
	for _, word := range words {
		if strings.Contains(text, word) {
			count++
		}
	}
	return count
}

// workloadOf leaves out the random end of a pod's name, which could spell a word.
func workloadOf(pod *cluster.Pod) string {
	switch {
	case pod.Owner == nil:
		return pod.Name
	case pod.OwnedBy("ReplicaSet") && strings.Contains(pod.Owner.Name, "-"):
		return pod.Owner.Name[:strings.LastIndexByte(pod.Owner.Name, '-')]
	}
	return pod.Owner.Name
}

// highest returns the items with the most points, if they have any.
func highest[T any](items []T, points func(T) int) (best []T) {
	most := 1
	for _, item := range items {
		if got := points(item); got > most {
			most, best = got, []T{item}
		} else if got == most {
			best = append(best, item)
		}
	}
	return best
}
