package stories

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/operators"
)

const (
	brokers                        = 3
	brokerClass                    = "local-replicated"
	lostBrokerPod, lostBrokerClaim = "kafka-1", "data-kafka-1"
)

var lostBroker = Story{
	Name:    "lost-broker",
	Problem: "One of three Kafka brokers lost its local volume; its class says release, and a stand-in plays Strimzi",
	stuck:   1,
	stage: func(ctx context.Context, s *Scene) error {
		s.addPool(fakecloud.Pool{Name: s.Name, Desired: brokers, Spot: true})
		class := csi.Class(brokerClass, csi.ClassLocal)
		class.Annotations = map[string]string{pins.OnNodeLoss: "release"}
		if err := s.Lab.CreateAll(ctx, class); err != nil {
			return err
		}
		kafka := operators.Cluster{Kind: operators.Strimzi, Pod: s.pod("kafka"), Class: brokerClass}
		for _, machine := range s.Cloud.Machines(s.Name) {
			if err := s.awaitNode(ctx, machine.NodeName); err != nil {
				return err
			}
			kafka.Nodes = append(kafka.Nodes, machine.NodeName)
		}
		if err := operators.Start(ctx, s.Lab.Client, s.Name).Add(ctx, kafka); err != nil {
			return err
		}
		for number := range brokers {
			pod, _ := kafka.Member(number)
			if _, err := s.awaitPod(ctx, pod); err != nil {
				return err
			}
		}
		return s.loseNodeOf(ctx, lostBrokerPod, lostBrokerClaim)
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) {
		how, err := s.keptOldVolume(ctx, lostBrokerClaim)
		var volumes corev1.PersistentVolumeList
		err = errors.Join(err, s.Lab.Client.List(ctx, &volumes))
		ofBrokers := slices.DeleteFunc(volumes.Items, func(volume corev1.PersistentVolume) bool { return volume.Spec.StorageClassName != brokerClass })
		if len(ofBrokers) != brokers+1 {
			err = errors.Join(err, fmt.Errorf("%d brokers have had %d volumes, though only one lost its data", brokers, len(ofBrokers)))
		}
		return how, err
	},
}
