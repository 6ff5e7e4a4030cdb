package driver

import (
	"time"

	"github.com/hsha-go/hsha/io/internal/sys"
)

// Silence is [sys.Silence].
func (*readiness) Silence(c Conn) (quiet time.Duration, lost bool) { return sys.Silence(fdOf(c)) }
