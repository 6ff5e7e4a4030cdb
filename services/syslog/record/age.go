package record

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	agePart = regexp.MustCompile(`^(\d*\.?\d+) *([a-zµ]+) *`)
	units   = map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

// ParseAge reads how old a record is or may get: a Go duration, or one with days, weeks or whole words, such as "30d",
// "1w2d" or "2 hours".
func ParseAge(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if age, err := time.ParseDuration(rest); err == nil && age >= 0 {
		return age, nil
	}
	for total := 0.0; ; {
		part := agePart.FindStringSubmatch(rest)
		if part == nil {
			break
		}
		unit, known := units[part[2]]
		if !known && len(part[2]) > len("ms") {
			unit, known = units[strings.TrimSuffix(part[2], "s")]
		}
		number, err := strconv.ParseFloat(part[1], 64)
		if total += number * float64(unit); err != nil || !known || total >= math.MaxInt64 {
			break
		}
		if rest = rest[len(part[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
	return 0, fmt.Errorf("%q is not a length of time such as 90m, 12h, 30d or 2w", text)
}
