package chat

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"net/http"
	"strings"
	"time"
)

//go:embed page.html
var page string

// Page returns the handler of a browser's client for the chat. The page needs no other file, and connects by
// WebSocket to the address that it came from, so it suits websocket.Options.Fallback.
func Page() http.Handler {
	policy := "default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'; " +
		"style-src " + hashOf("style") + "; script-src " + hashOf("script")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "this address has only a page", http.StatusMethodNotAllowed)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(page))
	})
}

// hashOf names the page's one element of a kind, so that the browser would run no other.
func hashOf(element string) string {
	_, content, _ := strings.Cut(page, "<"+element+">")
	content, _, _ = strings.Cut(content, "</"+element+">")
	// A browser reads CRLF as LF, and a checkout on Windows may have it.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(content, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
