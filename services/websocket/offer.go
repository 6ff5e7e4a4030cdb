package websocket

import (
	"slices"
	"strings"
)

// statelessDeflate has both sides start each message with an empty window.
const statelessDeflate = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"

var windowBits = []string{"8", "9", "10", "11", "12", "13", "14", "15"}

// acceptDeflate answers the first offer of permessage-deflate that can be met (RFC 7692, 7.1), or returns "".
func acceptDeflate(fields []string) string {
	for offer := range elements(fields) {
		if terms := termsFor(offer); terms != "" {
			return terms
		}
	}
	return ""
}

func termsFor(offer string) string {
	extension, parameters, more := strings.Cut(offer, ";")
	if strings.TrimSpace(extension) != "permessage-deflate" {
		return ""
	}
	terms, seen := statelessDeflate, map[string]bool{}
	for more {
		var parameter string
		parameter, parameters, more = strings.Cut(parameters, ";")
		name, value, hasValue := strings.Cut(parameter, "=")
		name, value = strings.TrimSpace(name), strings.Trim(strings.TrimSpace(value), `"`)
		met := false
		switch name {
		case "server_no_context_takeover", "client_no_context_takeover":
			met = !hasValue
		case "client_max_window_bits":
			met = !hasValue || slices.Contains(windowBits, value)
		case "server_max_window_bits": // compress/flate has only the largest window
			met, terms = value == "15", terms+"; server_max_window_bits=15"
		}
		if !met || seen[name] {
			return ""
		}
		seen[name] = true
	}
	return terms
}
