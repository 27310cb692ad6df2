package snapshot

import (
	"bufio"
	"bytes"
	"compress/flate"
)

// spool keeps values for later. It compresses them, since they can be all the pods of a cluster.
type spool struct {
	compressed bytes.Buffer
	compressor *flate.Writer
	values     jsonWriter
	firstLine  int
}

func (s *spool) add(v value) {
	if s.compressor == nil {
		s.compressor, _ = flate.NewWriter(&s.compressed, flate.BestSpeed)
		s.values, s.firstLine = jsonWriter{out: s.compressor, line: v.line}, v.line
	}
	s.values.write(value{raw: append(v.raw, ' '), line: v.line})
}

func (s *spool) each(visit func(value) error) error {
	if s.compressor == nil {
		return nil
	}
	err := s.compressor.Close()
	for values := newJSONStream(bufio.NewReader(flate.NewReader(&s.compressed)), s.firstLine); err == nil && values.more(); {
		var next value
		if next, err = values.value(); err == nil {
			err = visit(next)
		}
	}
	return err
}
