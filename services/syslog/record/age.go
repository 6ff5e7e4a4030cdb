package record

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseAge reads how old a record is or may get: a Go duration, or a number of days such as "30d".
func ParseAge(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	word := strings.ToLower(strings.TrimSpace(text))
	if age, err := time.ParseDuration(word); err == nil && age >= 0 {
		return age, nil
	}
	if number, ok := strings.CutSuffix(word, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 64); err == nil && days <= uint64(math.MaxInt64/day) {
			return time.Duration(days) * day, nil
		}
	}
	return 0, fmt.Errorf("%q is not a length of time such as 90m, 12h or 30d", text)
}
