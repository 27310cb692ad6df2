package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"unmoor.io/unmoor/internal/delegate"
	"unmoor.io/unmoor/internal/delegate/controller"
	"unmoor.io/unmoor/internal/recovery"
)

// delegatePart asks the cluster's own autoscaler for nodes. It shares the scaler's delays and the repairs' hourly limit.
type delegatePart struct {
	common  *runFlags
	repairs *repairsPart
	scaler  *scalerPart

	image string
}

func (d *delegatePart) addFlags(set *pflag.FlagSet) {
	set.StringVar(&d.image, "placeholder-image", delegate.DefaultImage, "Image of the pods with which --scaler=delegate asks for a node")
}

func (d *delegatePart) on() bool { return d.scaler.mode == scalerDelegate }

func (d *delegatePart) validate() error {
	switch {
	case !d.on():
	case d.image == "" || strings.ContainsAny(d.image, " \t\n"):
		return fmt.Errorf("--placeholder-image=%q: want an image such as %s", d.image, delegate.DefaultImage)
	case d.scaler.namesPools():
		return errors.New("--scaler=delegate resizes no pool: leave the pools out, or use --scaler=companion")
	}
	return nil
}

func (d *delegatePart) features() features {
	return features{"delegate": d.on(), "placeholders": d.on() && !d.scaler.scalerOptions().DryRun}
}

func (d *delegatePart) setup(p process) error {
	if !d.on() {
		return nil
	}
	scaler := d.scaler.scalerOptions()
	return controller.Setup(p.manager, p.cache, p.recorder, controller.Options{DryRun: scaler.DryRun, Options: delegate.Options{
		Repairs: scaler.Repairs, Plan: scaler.Plan, Delay: scaler.CompanionDelay, NewPodDelay: scaler.NewPodDelay,
		MaxPerHour: cmp.Or(d.repairs.options.PerHour, recovery.DefaultPerHour), Image: d.image,
	}})
}
