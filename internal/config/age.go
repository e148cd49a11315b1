package config

import (
	"strconv"
	"strings"
	"time"
)

// ParseAge is [time.ParseDuration] extended with whole days, as in "30d". It rejects negative values.
func ParseAge(s string) (age time.Duration, ok bool) {
	if number, inDays := strings.CutSuffix(s, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err == nil
	}
	age, err := time.ParseDuration(s)
	return age, err == nil && age >= 0
}
