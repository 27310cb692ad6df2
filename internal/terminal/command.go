package terminal

import (
	"regexp"
	"slices"
	"strings"
)

// plainWord leaves out a leading =, which zsh expands.
var plainWord = regexp.MustCompile(`^[\w./:@,-][\w./:=@,-]*$`)

// outsideQuotes has the backslash too, since fish honours one between single quotes.
var outsideQuotes = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)

// Command builds every command that Unmoor prints. A shell reads each word back as it was given.
func Command(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + outsideQuotes.Replace(word) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// LooksLikeFlag reports whether a program would take the name for a flag, however it is quoted. No object has
// such a name, but a reference to one can, as in an owner reference. Print no command for it.
func LooksLikeFlag(name string) bool { return strings.HasPrefix(name, "-") }

// Option returns the words for a flag and its value, which stays a value even if it looks like a flag.
func Option(flag, value string) []string {
	if LooksLikeFlag(value) {
		return []string{flag + "=" + value}
	}
	return []string{flag, value}
}

// listed is how many names Abridge spells out.
const listed = 3

// Abridge lists the first few names.
func Abridge(names []string) string {
	if len(names) > listed {
		return strings.Join(names[:listed], ", ") + ", …"
	}
	return strings.Join(names, ", ")
}
