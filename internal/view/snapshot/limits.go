package snapshot

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const mebibyte = 1 << 20

// Each limit is far above what a real cluster gives.
const (
	// maxUnpacked and maxFiles are for all the compressed files, archives and directories of one command.
	maxUnpacked     = 2 << 30
	maxFiles        = 200_000
	maxValues       = 1_000_000
	maxArchiveDepth = 3

	// maxDocument bounds what is parsed in one piece: a list's item, or YAML that is not laid out as kubectl does.
	maxDocument = 64 * mebibyte
	// maxObject is several times the API server's limit.
	maxObject = 16 * mebibyte
	// maxParts bounds the lines and commas of either, since two bytes can decode to hundreds.
	maxParts     = 1_000_000
	maxBadFields = 1000
	maxListDepth = 4

	// maxAliasExpansion is how much text a YAML file's aliases may add.
	maxAliasExpansion = 16 * mebibyte
	maxNesting        = 200
)

var (
	errTooDeep         = fmt.Errorf("values or aliases are nested deeper than the limit of %d", maxNesting)
	errUnpacksTooLarge = fmt.Errorf("unpacks to more than the limit of %d GiB; unpack the manifests yourself and pass their directory", maxUnpacked>>30)
)

// budget counts what one command has read.
type budget struct {
	// unpacked is what has come out of gzip or is held in memory, and entries the size of the files in archives.
	unpacked, entries int64
	files, values     int
}

func (b *budget) countFile() error {
	if b.files++; b.files > maxFiles {
		return fmt.Errorf("more than the limit of %d files", maxFiles)
	}
	return nil
}

func (b *budget) countValue() error {
	if b.values++; b.values > maxValues {
		return fmt.Errorf("more than the limit of %d objects", maxValues)
	}
	return nil
}

// countEntry goes by an archive's header, so nothing has to be unpacked to refuse it.
func (b *budget) countEntry(size int64) error {
	if size < 0 || size > maxUnpacked-b.entries {
		return errUnpacksTooLarge
	}
	b.entries += size
	return nil
}

// piece is what has been read of the current document or item.
type piece struct{ size, parts int }

func (p *piece) count(l line) error {
	if p.size += len(l.text); p.size > maxDocument {
		return errorAt(l.number, fmt.Errorf("a document or list item is larger than the limit of %d MiB", maxDocument/mebibyte))
	}
	if len(bytes.TrimSpace(l.text)) > 0 {
		p.parts += max(1, bytes.Count(l.text, []byte(",")))
	}
	if p.parts > maxParts {
		return errorAt(l.number, fmt.Errorf("a document or object has more than the limit of %d fields and elements", maxParts))
	}
	return nil
}

func textSize(node *yaml.Node) int {
	size := len(node.Value)
	for _, member := range node.Content {
		size += textSize(member)
	}
	return size
}
