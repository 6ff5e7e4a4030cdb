package wake_test

import (
	"os"
	"testing"

	"github.com/hsha-go/hsha/wake"
)

func TestAClosedEventFDWritesToNoSuccessor(t *testing.T) {
	eventFD, err := wake.NewEventFD()
	if err != nil {
		t.Fatal(err)
	}
	folder, number := t.TempDir(), eventFD.FD()
	eventFD.Close()
	file, err := os.CreateTemp(folder, "")
	if err != nil || int(file.Fd()) != number {
		t.Fatalf("the descriptor's number was not reused: %v", err)
	}
	defer func() { _ = file.Close() }()
	eventFD.Ring()
	if info, err := file.Stat(); err != nil || info.Size() != 0 {
		t.Errorf("the file was written to: %v", err)
	}
}
