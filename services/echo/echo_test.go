package echo_test

import (
	"math/rand/v2"
	"testing"

	"github.com/hsha-go/hsha/hshatest"
	"github.com/hsha-go/hsha/services/echo"
)

func TestBytesComeBackUnchangedWithoutWaitingForALineEnd(t *testing.T) {
	hshatest.Run(t, echo.NewServer(), func(t *testing.T, h *hshatest.Harness) {
		c, random := h.Dial(), rand.NewChaCha8([32]byte{})
		for _, size := range []int{1, 1000, 4097, 3 << 20} { // the last is past MaxFrame
			data := make([]byte, size)
			_, _ = random.Read(data)
			c.Send(string(data))
			if got := c.Received(); got != string(data) {
				t.Errorf("%d bytes came back as %d others", size, len(got))
			}
		}
	})
}
