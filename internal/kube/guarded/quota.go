package guarded

import (
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
)

var exceededQuota = regexp.MustCompile(`exceeded quota: .*, used: (\S+), limited: (\S+)$`)

// FitsQuotaAlone reports whether a dry run exceeded a quota only by counting the new object beside
// the old one, whose share it will take. That is not so in a namespace that is already over its quota.
func FitsQuotaAlone(err error) bool {
	match := exceededQuota.FindStringSubmatch(err.Error())
	if match == nil {
		return false
	}
	used, errUsed := labels.ConvertSelectorToLabelsMap(match[1])
	limited, errLimited := labels.ConvertSelectorToLabelsMap(match[2])
	for name := range used {
		amount, errAmount := resource.ParseQuantity(used[name])
		limit, errLimit := resource.ParseQuantity(limited[name])
		if errAmount != nil || errLimit != nil || amount.Cmp(limit) > 0 {
			return false
		}
	}
	return errUsed == nil && errLimited == nil
}
