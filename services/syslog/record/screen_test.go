package record

import (
	"io"
	"os"
	"testing"
)

func TestOnlyATerminalGetsColour(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	if ScreenFormat(terminal) != Coloured || ScreenFormat(io.Discard) != Brief {
		t.Errorf("a terminal gets %d, and another writer %d", ScreenFormat(terminal), ScreenFormat(io.Discard))
	}
	if t.Setenv("NO_COLOR", "1"); ScreenFormat(terminal) != Brief {
		t.Error("NO_COLOR is ignored")
	}
}
