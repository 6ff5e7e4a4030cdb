package netcal

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestIntegersAreWrittenAsStrconvWritesThem(t *testing.T) {
	numbers := []int32{math.MinInt32, math.MaxInt32}
	for n := range int32(10_000) { // every value of either half
		numbers = append(numbers, n, -n, n*10_000, n*10_000-1, -n*10_001)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		numbers = append(numbers, int32(random.Uint32())>>random.IntN(32))
	}
	for _, n := range numbers {
		if got, want := string(appendInt([]byte("="), n)), "="+strconv.Itoa(int(n)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
