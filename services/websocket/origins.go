package websocket

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// An origin is a site, or a pattern of sites: its scheme may be empty, and its host may be "*" or start with "*.".
// The host includes any port but the scheme's default.
type origin struct{ scheme, host string }

func parseOrigin(text string) origin {
	text = strings.ToLower(strings.TrimSpace(text))
	scheme, host, found := strings.Cut(text, "://")
	if !found {
		scheme, host = "", text
	}
	return newOrigin(scheme, strings.TrimSuffix(host, "/"))
}

func newOrigin(scheme, host string) origin {
	switch scheme {
	case "http":
		host = strings.TrimSuffix(host, ":80")
	case "https":
		host = strings.TrimSuffix(host, ":443")
	}
	return origin{scheme, host}
}

func (pattern origin) covers(site origin) bool {
	suffix, wild := strings.CutPrefix(newOrigin(site.scheme, pattern.host).host, "*")
	return (pattern.scheme == "" || pattern.scheme == site.scheme) &&
		(site.host == suffix || wild && strings.HasSuffix(site.host, suffix))
}

// origins are the other sites whose pages may connect. A browser sends a user's cookies with any page's handshake.
type origins []origin

func parseOrigins(texts []string) (parsed origins, err error) {
	for _, text := range texts {
		o := parseOrigin(text)
		name := strings.TrimPrefix(o.host, "*.")
		if o.scheme == "ws" || o.scheme == "wss" ||
			o.host != "*" && (name == "" || strings.ContainsAny(name, "*,") || !httpguts.ValidHostHeader(name)) {
			return nil, fmt.Errorf("websocket: the origin %q is not like https://example.com, *.example.com or *", text)
		}
		parsed = append(parsed, o)
	}
	return parsed, nil
}

func (o origins) allow(request *http.Request) bool {
	named := request.Header["Origin"]
	if len(named) != 1 {
		return len(named) == 0
	}
	site := parseOrigin(named[0])
	// Without TLS here the page may still be secure, behind a proxy.
	own := site.scheme == "https" || site.scheme == "http" && request.TLS == nil
	return own && site == newOrigin(site.scheme, strings.ToLower(request.Host)) ||
		slices.ContainsFunc(o, func(pattern origin) bool { return pattern.covers(site) })
}
