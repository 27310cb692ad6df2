//go:build linux

package main

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"path/filepath"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"unmoor.io/unmoor/test/nodes/disks"
)

// plugin is a CSI driver's node service. It registers itself with the kubelet, on the same socket.
type plugin struct {
	spec.UnimplementedNodeServer
	registration.UnimplementedRegistrationServer
	driver string
	// fences is whether a detach cuts a mounted volume off.
	fences   bool
	topology map[string]string
}

func servePlugins() error {
	host := map[string]string{"kubernetes.io/hostname": os.Getenv("NODE_NAME")}
	return errors.Join(
		(&plugin{driver: "ebs.csi.aws.com", fences: true, topology: map[string]string{"topology.ebs.csi.aws.com/zone": os.Getenv("ZONE")}}).serve(),
		(&plugin{driver: "rbd.csi.ceph.com", topology: host}).serve(),
		(&plugin{driver: "nfs.csi.k8s.io", topology: host}).serve(),
	)
}

func (p *plugin) serve() error {
	socket := "/var/lib/kubelet/plugins_registry/" + p.driver + ".sock"
	if err := errors.Join(os.MkdirAll(filepath.Dir(socket), 0o750), os.RemoveAll(socket)); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	spec.RegisterNodeServer(server, p)
	registration.RegisterRegistrationServer(server, p)
	go func() { log.Fatal(server.Serve(listener)) }()
	return nil
}

func (p *plugin) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: p.driver, SupportedVersions: []string{"1.0.0"}}, nil
}

func (p *plugin) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if !status.GetPluginRegistered() {
		log.Printf("%s is not registered: %s", p.driver, status.GetError())
	}
	return &registration.RegistrationStatusResponse{}, nil
}

func (p *plugin) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	return &spec.NodeGetCapabilitiesResponse{}, nil
}

func (p *plugin) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: os.Getenv("NODE_NAME"), AccessibleTopology: &spec.Topology{Segments: p.topology}}, nil
}

func (p *plugin) NodePublishVolume(_ context.Context, request *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	array := disks.Array(os.Getenv("DISKS"))
	source, err := array.Share(request.GetVolumeId())
	if p.fences {
		source = array.Attachment(request.GetVolumeId(), os.Getenv("NODE_NAME"))
	}
	if err == nil {
		// A kubelet that has restarted publishes again.
		err = errors.Join(unmount(request.GetTargetPath()), mountEach(mount{source: source, target: request.GetTargetPath(), flags: unix.MS_BIND}))
	}
	return &spec.NodePublishVolumeResponse{}, err
}

func (p *plugin) NodeUnpublishVolume(_ context.Context, request *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	err := unmount(request.GetTargetPath())
	if err == nil {
		err = os.RemoveAll(request.GetTargetPath())
	}
	return &spec.NodeUnpublishVolumeResponse{}, err
}

func unmount(target string) error {
	if err := unix.Unmount(target, 0); !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
