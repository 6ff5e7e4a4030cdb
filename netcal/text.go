package netcal

import "unicode/utf8"

// parseText reads "x op y" from a payload whose leading whitespace is gone.
func parseText(text []byte) calculation {
	x, i, xFault := scanNumber(text, 0)
	if i == malformed {
		return calculation{fault: xFault}
	}
	if i = skipSpace(text, i); i == len(text) || isDigit(text[i]) {
		return calculation{fault: missingOperator}
	}
	op, size := utf8.DecodeRune(text[i:])
	y, yFault := parseOperand(text[i+size:])
	return calculation{x: x, op: int64(op), y: y, fault: xFault.or(yFault)}
}

// parseOperand reads text that should hold one number, and nothing else but whitespace.
func parseOperand(text []byte) (int64, outcome) {
	i := skipSpace(text, 0)
	if i == len(text) {
		return 0, missingOperand
	}
	value, i, fault := scanNumber(text, i)
	if i != malformed && skipSpace(text, i) < len(text) {
		return 0, trailingJunk
	}
	return value, fault
}

// parseQuery reads the decoded parameters of a URL.
func parseQuery(x, op, y string) (c calculation) {
	var xFault, opFault, yFault outcome
	c.x, xFault = parseOperand([]byte(x))
	c.y, yFault = parseOperand([]byte(y))
	switch {
	case op == "":
		opFault = missingOperator
	case op == " ": // what an unescaped + decodes to
		c.op = '+'
	case isDigit(op[0]):
		c.op, opFault = parseOperand([]byte(op))
	case len(op) == 1:
		c.op = int64(op[0])
	}
	c.fault = xFault.or(opFault).or(yFault)
	return c
}
