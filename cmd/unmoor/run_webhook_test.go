package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestCertificateFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--certs=self --cert-validity=1m":              "",
		"--certs=files --cert-dir=/tls":                "",
		"--certs=cert-manager --cert-issuer=Issuer/ca": "",
		"--certs=vault":                                "--certs=vault: want self, cert-manager or files",
		"--certs=files":                                "--certs=files: want --cert-dir with it",
		"--cert-dir=/tls":                              "--cert-dir=/tls: want --certs=files with it",
		"--cert-issuer=Issuer/ca":                      "--cert-issuer=Issuer/ca: want --certs=cert-manager with it",
		"--cert-validity=0":                            "--cert-validity=0s: want 1m or more",
		"--certs=cert-manager --cert-validity=59m":     "--cert-validity=59m0s: want 1h or more, which is cert-manager's minimum",
	} {
		flags, set := &webhookFlags{}, pflag.NewFlagSet("run", pflag.ContinueOnError)
		flags.addFlags(set)
		if err := set.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		var got string
		if err := flags.validate(); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}
