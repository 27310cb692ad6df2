package manifests

import _ "embed"

// Permissions is the list that the chart's roles are rendered from, for the binary's start-up check.
//
//go:embed chart/files/permissions.yaml
var Permissions []byte

// VolumeRepairCRD is the journal's definition, which `unmoor fix` installs where it is missing.
//
//go:embed chart/files/crds/unmoor.io_volumerepairs.yaml
var VolumeRepairCRD []byte

// NodeOutageCRD is installed with it.
//
//go:embed chart/files/crds/unmoor.io_nodeoutages.yaml
var NodeOutageCRD []byte
