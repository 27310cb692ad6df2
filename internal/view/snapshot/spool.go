package snapshot

import (
	"bytes"
	"compress/flate"
	"encoding/gob"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// spool keeps a list's items for later. It compresses them, since they can be all the pods of a cluster.
type spool struct {
	compressed bytes.Buffer
	compressor *flate.Writer
	encoder    *gob.Encoder
}

func (s *spool) add(item *yaml.Node) error {
	if s.encoder == nil {
		s.compressor, _ = flate.NewWriter(&s.compressed, flate.BestSpeed)
		s.encoder = gob.NewEncoder(s.compressor)
	}
	return s.encoder.Encode(item)
}

func (s *spool) each(visit func(*yaml.Node) error) error {
	if s.encoder == nil {
		return nil
	}
	err := s.compressor.Close()
	for items := gob.NewDecoder(flate.NewReader(&s.compressed)); err == nil; {
		var item yaml.Node
		if err = items.Decode(&item); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = visit(&item)
		}
	}
	return err
}
