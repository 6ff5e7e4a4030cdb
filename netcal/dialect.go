package netcal

import "fmt"

// A dialect is the form of a reply.
type dialect uint8

const (
	jsonPlain        dialect = iota // {"code":C,"desc":"…","result":R}
	jsonWithExitCode                // the same, with the code under two more keys
	textCodeFirst                   // C R
	textResultFirst                 // R C
	textLine                        // R, or "error: " and the description
)

// jsonHeads holds each outcome's JSON reply up to the result, in both JSON dialects.
var jsonHeads = func() (heads [jsonWithExitCode + 1][len(outcomes)]string) {
	for i, o := range outcomes {
		start := fmt.Sprintf(`{"code":%d,"desc":"%s",`, o.code, o.desc)
		heads[jsonPlain][i] = start + `"result":`
		heads[jsonWithExitCode][i] = start + fmt.Sprintf(`"exitCode":%d,"exitcode":%[1]d,"result":`, o.code)
	}
	return heads
}()

// parse reads a request as the codec hands it over, where a frame's payload still follows its opening separator and
// a bare line has none. It gives the reply's dialect however bad the request is.
func parse(request []byte) (c calculation, d dialect, framed bool) {
	opening := separatorAt(request, 0)
	payload := request[skipSpace(request, opening):]
	switch first := at(payload, 0); {
	case first == '{' || first == '[' || len(payload) == 0:
	case opening == 0:
		return parseText(payload), textLine, false
	case !isDigit(first) && first != '-' && first != '+': // framed junk: most clients read JSON, and it names the cause
	case opening == len(crlf):
		return parseText(payload), textCodeFirst, true
	default:
		return parseText(payload), textResultFirst, true
	}
	c, d = parseJSON(payload)
	return c, d, opening != 0
}

func (d dialect) appendReply(dst []byte, result int32, o outcome, framed bool) []byte {
	switch d {
	case textCodeFirst:
		return appendInt(append(dst, byte('0'+outcomes[o].code), ' '), result)
	case textResultFirst:
		return append(appendInt(dst, result), ' ', byte('0'+outcomes[o].code))
	case textLine:
		if o != success {
			return append(append(dst, "error: "...), outcomes[o].desc...)
		}
		return appendInt(dst, result)
	}
	dst = appendInt(append(dst, jsonHeads[d][o]...), result)
	if framed {
		return append(dst, '}', '\n')
	}
	return append(dst, '}')
}
