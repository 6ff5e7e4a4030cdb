package admin

// A Sample is one value of a service's own metric.
type Sample struct {
	Series
	Value uint64
}

// A Series is what the samples of several processes have in common.
type Series struct {
	// Name lacks the prefix "hsha_".
	Name, Help string
	Kind       Kind
	// Label is empty for a metric that has only one series.
	Label, LabelValue string
}

// A Kind says how the values of several processes make one.
type Kind uint8

const (
	// Counter is a sum that includes the processes that have ended.
	Counter Kind = iota
	// Gauge is a sum over those that run.
	Gauge
	// Health is 1 only if it is in all that run.
	Health
)

// Combine returns one sample for each series in the lists.
func Combine(lists ...[]Sample) (combined []Sample) {
	places := map[Series]int{}
	for _, list := range lists {
		for _, sample := range list {
			switch at, seen := places[sample.Series]; {
			case !seen:
				places[sample.Series], combined = len(combined), append(combined, sample)
			case sample.Kind == Health:
				combined[at].Value = min(combined[at].Value, sample.Value)
			default:
				combined[at].Value += sample.Value
			}
		}
	}
	return combined
}
