package cluster

import (
	"path"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// redisImage stands for any image of Redis in a trimmed pod, since a snapshot names no image.
const redisImage = "redis"

var redisWord = regexp.MustCompile(`(^|[^a-z])(redis|valkey|keydb)(labs|failover|cluster|replication|sentinel)?([^a-z]|$)`)

// NamesRedis reports whether a name, a label's value or a kind has Redis, or a fork of it, as a word.
func NamesRedis(text string) bool { return redisWord.MatchString(strings.ToLower(text)) }

func runsRedis(container corev1.Container) bool {
	image, _, _ := strings.Cut(path.Base(container.Image), ":")
	return NamesRedis(image) || NamesRedis(container.Name)
}
