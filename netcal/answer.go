package netcal

import "bytes"

// AnswerJSON appends the JSON reply to one JSON payload, with no framing and no newline, and returns its code.
func AnswerJSON(reply, payload []byte) ([]byte, Code) {
	payload = bytes.TrimPrefix(payload, []byte(byteOrderMark))
	c, d := parseJSON(payload[skipSpace(payload, 0):])
	return c.answer(reply, d)
}

// AnswerQuery is [AnswerJSON] for the decoded parameters of a URL, where an empty one is missing. The operator is a
// character or its decimal code. A space counts as +, which is how an unescaped + arrives.
func AnswerQuery(reply []byte, x, op, y string) ([]byte, Code) {
	return parseQuery(x, op, y).answer(reply, jsonPlain)
}

func (c calculation) answer(reply []byte, d dialect) ([]byte, Code) {
	result, o := c.evaluate()
	return d.appendReply(reply, result, o, false), outcomes[o].code
}
