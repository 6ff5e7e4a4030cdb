package netcaltest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A Vector is one connection: Send, then a half-close, must bring Want. With a WantCode, one framed JSON reply with
// that code follows.
type Vector struct {
	Name, Send, Want string
	WantCode         *int `json:"want_code"`
}

// Vectors reads the protocol's sample exchanges.
func Vectors(t testing.TB, moduleRoot string) (vectors []Vector) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(moduleRoot, "netcal/testdata/netcal-vectors.jsonl"))
	if err != nil || len(text) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	for line := range strings.Lines(string(text)) {
		var v Vector
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			t.Fatal(err)
		}
		vectors = append(vectors, v)
	}
	return vectors
}

// Accepts reports whether got is the right answer. It does not use the parser that is under test.
func (v Vector) Accepts(got string) bool {
	rest, ok := strings.CutPrefix(got, v.Want)
	if !ok || v.WantCode == nil {
		return got == v.Want
	}
	length, rest, _ := strings.Cut(rest, "\r\n")
	payload, closed := strings.CutSuffix(rest, "\r\n")
	var reply struct{ Code int }
	return closed && length == strconv.Itoa(len(payload)) &&
		json.Unmarshal([]byte(payload), &reply) == nil && reply.Code == *v.WantCode
}
