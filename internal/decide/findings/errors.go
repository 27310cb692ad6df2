package findings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
)

// errorClass is a kind of failure that many drivers report, each in its own words.
type errorClass struct {
	sign *regexp.Regexp
	// meaning has the next step too. None may lose data or let two machines write, even if the sign misleads.
	meaning string
	// alsoOf has the other calls for which the meaning holds.
	alsoOf call
}

// call is what a driver was asked to do.
type call uint8

const (
	attachOrMount call = 0
	detach        call = 1
	create        call = 2
)

func signs(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?i)` + pattern) }

var (
	notRegistered = signs(`not found in the list of registered CSI drivers|CSINode \S+ does not contain driver`)
	stillInUse    = signs(`is still being used|VolumeInUse|RESOURCE_IN_USE|(already|currently|still) (attached|published|mapped|in use|being used)|` +
		`(attached|published) (to|on) (a different|another)|resource '[^']*' is in use|failed to lock the file|Multi-Attach error|` +
		`status (is|must be .{0,80}) '?in-use|is already in-use`)
	noDevice = signs(`(find|get) device( path)?|device \S+ (not found|does not exist)|find disk on lun`)
	hangs    = signs(`operation (with the given|for|is already).{0,120}(already exists|in progress)|operation pending`)
)

// errorClasses are tried in order, since one message can have the signs of several: an attach limit comes as a 403.
var errorClasses = []errorClass{
	{signs(`dial unix|csi\.sock`), "The driver's container does not answer on its socket, so it has stopped or keeps restarting.", detach | create},
	{signs(`failed to (find|get|load|fetch) (the )?secret|secrets? "[^"]*" not found`), "A Secret that the volume needs is missing or cannot be read. Create the one that the error names.", detach | create},
	{signs(`configmaps? "[^"]*" not found|references non-existent (config|secret) key`), "A ConfigMap or key that the pod mounts is missing. Create the one that the error names.", 0},
	{signs(`RequestLimitExceeded|Throttl(ed|ing)|Too ?Many ?Requests|rate ?limit`),
		"The cloud is throttling the driver. Kubernetes retries; if this lasts, find what else uses up the account's API calls, or have the limit raised.", detach | create},
	{signs(`AttachmentLimitExceeded|attach(ment)? limit|MaximumDataDisksExceeded|max(imum)? (allowed )?(number of )?(data |persistent |attached )?(disk|volume)s?\b|too many (disks|volumes)`),
		"Node {node} has as many disks as its machine takes. Cordon it and have the pod made again, so that it goes to another node.", 0},
	{signs(`quota.{0,40}exceeded|exceed\w*.{0,40}quota|VolumeLimitExceeded|no space left on device`), "A quota is used up, or the storage is full. Raise the quota or add space.", create},
	{signs(`ZoneMismatch|not in (the same (availability )?zone|zone)|(different|same) (availability )?zone`),
		"The disk is in another zone than node {node}, and the volume's node affinity does not name its zone. Give the pod a node selector for the disk's zone.", 0},
	{stillInUse, "Another machine still has the disk of claim {claim}. {holder} Do not force the disk free while that machine may run: two writers would corrupt it.", 0},
	{signs(`/sbin/mount\.<type> helper|unknown filesystem type|executable file not found|iscsiadm.{0,40}(not found|no such file)|modprobe`),
		"Node {node} lacks the program or kernel module for this kind of volume, such as nfs-common or open-iscsi. Install it there.", 0},
	{signs(`fsck.? found errors|UNEXPECTED INCONSISTENCY|structure needs cleaning|(bad|read) superblock|bad magic number`),
		"The file system of claim {claim} is damaged, or its type or a mount option is wrong; dmesg on {node} tells which. Take a snapshot of the disk before any repair, and never format it.", 0},
	{signs(`Unauthori[sz]ed|Unauthenticated|AuthorizationFailed|AuthFailure|access ?(is )?denied|permission ?denied|not authorized|forbidden|InvalidClientTokenId|ExpiredToken|no valid (credential|provider)|failed to (refresh cached|retrieve) credentials`),
		"The storage system refuses the driver or the node. Renew the credentials, or grant the right that the error names; for a share, check that it admits {node}.", detach | create},
	{signs(`InvalidInstanceID|(instance|server|vm|node)( [^\s:]+)? (was )?not ?found|host with .{0,120} not found|(could not|failed to) find (instance|node|vm|VirtualMachine)`),
		"The storage system does not know the machine of node {node}. Check that it still exists, and that the Node's provider ID names it.", detach},
	{noDevice,
		"The disk counts as attached, but node {node} does not see its device. Cordon the node and have the pod made again, so that the disk is attached anew.", 0},
	{signs(`InvalidVolume\.NotFound|code = NotFound|ResourceNotFound|could not find (disk|volume)|(disk|volume|image)( \S+)? (was |is )?(not found|does not exist|could not be found)|` +
		`reason given by server: No such file|object or item referred to could not be found`),
		"The storage system does not find the data of claim {claim}, so no retry or other node helps. Look for it in the account, region or server that the driver uses. " +
			"If it was deleted, restore claim {claim} from a snapshot or backup. Until you know, keep the claim: deleting it can delete the disk.", 0},
	{signs(`not ready for workloads|faulted`),
		"The storage system cannot serve claim {claim}, most often because it has no usable replica. Bring back the nodes and disks that hold them, and delete none.", 0},
	{signs(`connection (refused|timed out)|no route to host|network is unreachable|host is down|i/o timeout|no such host|(failed to|could not) resolve|no mds (server )?is up|` +
		`could not connect to|iscsi login failed`),
		"The storage server cannot be reached. Check that it runs, and that its name resolves and its port is open from node {node}.", detach | create},
	{hangs,
		"An earlier call for this volume still hangs in the driver, often because the storage does not answer.", detach},
}

// goOn says what a driver's error means if it is of a known class, and where to read more. The volume may be nil,
// and a call to create one has no node.
func (f *facts) goOn(words string, volume *corev1.PersistentVolume, node string, asked call, more lead) lead {
	claim := ""
	if volume != nil {
		if words = strings.ReplaceAll(words, `"`+volume.Name+`"`, `"-"`); volume.Spec.ClaimRef != nil {
			claim = volume.Spec.ClaimRef.Name
		}
	}
	i := slices.IndexFunc(errorClasses, func(class errorClass) bool { return class.sign.MatchString(words) })
	if i < 0 || errorClasses[i].alsoOf&asked != asked || volume == nil && strings.Contains(errorClasses[i].meaning, "{claim}") {
		return more
	}
	if more.command == "" {
		more.message = ""
	}
	meaning, holder := errorClasses[i].meaning, ""
	switch sign := errorClasses[i].sign; {
	case asked == create:
		meaning = strings.NewReplacer("node {node}", "the provisioner", "{node}", "the provisioner").Replace(meaning)
	case sign == stillInUse:
		held := f.whoHolds(volume, node, words)
		if holder = held.message; held.command != "" {
			more = lead{command: held.command}
		}
	case sign == noDevice && volume != nil && pins.NodeLocal(volume):
		meaning = "Node {node} does not see the device of claim {claim}, and no other node has that data. Check that its disk is there and active. " +
			"If it was wiped, restore the claim from a backup."
	}
	meaning = strings.NewReplacer("{claim}", claim, "{node}", node, "{holder}", holder).Replace(meaning)
	return lead{sentences(meaning, more.message), more.command}
}

// whoHolds names the other node that reports the volume in use, or that the error names, or else those that are lost.
func (f *facts) whoHolds(volume *corev1.PersistentVolume, own, words string) lead {
	const cutOff = "Turn that machine off, or have the storage system cut it off. If the error stays after that, detach the disk from it in the storage system."
	switch node := f.otherHolder(volume, own, words); {
	case node == "":
	// This error is Kubernetes' own, so no change in the storage system ends it.
	case f.lost(node) && strings.Contains(words, "Multi-Attach"):
		return lead{fmt.Sprintf("That is node %s, which is unreachable. Check that its machine is off, and only then run the command.", node), liveness.MachineIsOffCommand(node)}
	case f.lost(node):
		return lead{message: fmt.Sprintf("That is node %s, which is unreachable. %s", node, cutOff)}
	default:
		return lead{message: fmt.Sprintf("That is node %s: stop what uses the disk there, and then detach it.", node)}
	}
	lost := f.lostNodes()
	if lost == nil {
		return lead{message: "Ask the storage system which. " + cutOff}
	}
	return lead{message: fmt.Sprintf("Ask the storage system which; these nodes are unreachable or were deleted: %s. %s", terminal.Abridge(lost), cutOff)}
}

// otherHolder returns the first by name, or "".
func (f *facts) otherHolder(volume *corev1.PersistentVolume, own, words string) (first string) {
	counts := func(node string) bool {
		other := node != own && f.view.Nodes[node] != nil
		if other && (first == "" || node < first) {
			first = node
		}
		return other
	}
	names := strings.FieldsFunc(words, func(r rune) bool { return strings.ContainsRune(" \n\"'()[]/,:", r) })
	if csi := volume.Spec.CSI; csi != nil {
		names = append(names, "kubernetes.io/csi/"+csi.Driver+"^"+csi.VolumeHandle)
	}
	// These lists are sorted, and a share's may have every node.
	for _, name := range names {
		_ = slices.ContainsFunc(f.nodes.knownBy(name), counts)
	}
	for _, attachment := range f.decisions.Attachments(volume.Name) {
		if counts(attachment.Spec.NodeName) {
			break
		}
	}
	if cluster.SingleNode(volume) && volume.Spec.ClaimRef != nil {
		for _, pod := range f.decisions.Pods(cluster.ClaimOf(volume)) {
			counts(pod.NodeName)
		}
	}
	return first
}
