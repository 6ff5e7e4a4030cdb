//go:build linux

package integration

import (
	"testing"

	"github.com/hsha-go/hsha/internal/crowd"
)

func TestResidentMemoryFallsAfterAPeak(t *testing.T) {
	t.Parallel()
	const peak = 48 << 20
	s := startServer(t)
	before := memoryOf(s.pid, "RssAnon")
	c := crowd.Target{Address: s.addr}.Gather(t.Context(), 200, crowd.Trickle(400_000))
	eventually(t, "memory has risen", func() bool { return memoryOf(s.pid, "RssAnon") > before+peak })
	c.Leave()
	eventually(t, "memory has fallen", func() bool { return memoryOf(s.pid, "RssAnon") < before+peak/4 })
}
