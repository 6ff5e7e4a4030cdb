package netcal

// fields is a set of the keys that a JSON request may have.
type fields uint16

const (
	fieldX fields = 1 << iota
	fieldY
	fieldLeft
	fieldRight
	fieldFirst
	fieldSecond
	fieldDataX
	fieldDataY
	fieldOperator

	firstOperands  = fieldX | fieldLeft | fieldFirst | fieldDataX
	secondOperands = firstOperands << 1
	// exitCodeFields are sent by the clients that read the code from exitCode or exitcode.
	exitCodeFields = fieldFirst | fieldSecond | fieldDataX | fieldDataY
)

// fieldOf is 0 for an unknown key.
func fieldOf(key word) fields {
	switch key {
	case 'x':
		return fieldX
	case 'y':
		return fieldY
	case 'o'<<24 | 'p'<<16 | 'e'<<8 | 'r', 'o'<<8 | 'p':
		return fieldOperator
	case 'l'<<24 | 'e'<<16 | 'f'<<8 | 't':
		return fieldLeft
	case 'r'<<32 | 'i'<<24 | 'g'<<16 | 'h'<<8 | 't':
		return fieldRight
	case 'f'<<32 | 'i'<<24 | 'r'<<16 | 's'<<8 | 't':
		return fieldFirst
	case 's'<<40 | 'e'<<32 | 'c'<<24 | 'o'<<16 | 'n'<<8 | 'd':
		return fieldSecond
	case 'd'<<32 | 'a'<<24 | 't'<<16 | 'a'<<8 | 'x':
		return fieldDataX
	case 'd'<<32 | 'a'<<24 | 't'<<16 | 'a'<<8 | 'y':
		return fieldDataY
	}
	return 0
}

// fault says what keeps the set from being an operator and the two operands of one family.
func (f fields) fault() outcome {
	families := f&firstOperands | f&secondOperands>>1
	switch {
	case families&(families-1) != 0:
		return mixedKeys
	case f&firstOperands == 0 || f&secondOperands == 0:
		return missingOperand
	case f&fieldOperator == 0:
		return missingOperator
	}
	return success
}

func (f fields) dialect() dialect {
	if f&exitCodeFields != 0 {
		return jsonWithExitCode
	}
	return jsonPlain
}

// parseJSON reads a payload whose leading whitespace is gone. It goes on past a bad value, since a later key may
// decide the reply's dialect.
func parseJSON(text []byte) (c calculation, d dialect) {
	switch {
	case len(text) == 0:
		return calculation{fault: emptyPayload}, jsonPlain
	case text[0] != '{':
		return calculation{fault: notObject}, jsonPlain
	}
	var seen fields
	i := skipSpace(text, 1)
	for more := at(text, i) != '}'; more; {
		key, start := scanKey(text, i)
		field := fieldOf(key)
		if seen&field != 0 {
			c.fault = c.fault.or(repeatedField)
		}
		seen |= field

		// Nearly every value is a plain integer, and reading those without a call saves a tenth of a request's time.
		minus := oneIf(at(text, start) == '-')
		magnitude, end := scanDigits(text, start+minus)
		value, fault := int64(1-2*minus)*magnitude, success
		if first := at(text, start+minus); first < '1' || first > '9' || continuesNumber(at(text, end)) {
			value, end, fault = scanValue(text, start, field)
		}
		switch {
		case field == 0:
			fault = success
		case field == fieldOperator:
			c.op = value
		case field&firstOperands != 0:
			c.x = value
		default:
			c.y = value
		}
		c.fault = c.fault.or(fault)

		i = skipSpace(text, end)
		if more = at(text, i) == ','; more {
			i = skipSpace(text, i+1)
		}
	}
	switch {
	case at(text, i) != '}':
		c.fault = invalidJSON
	case skipSpace(text, i+1) < len(text):
		c.fault = trailingJunk
	default:
		c.fault = c.fault.or(seen.fault())
	}
	return c, seen.dialect()
}

// scanValue reads any value. Operands must be numbers, and the operator may also be a string.
func scanValue(text []byte, i int, field fields) (value int64, end int, fault outcome) {
	switch {
	case startsNumber(text, i):
		return scanNumber(text, i)
	case field != fieldOperator:
		return 0, skipValue(text, i), operandType
	case at(text, i) != '"':
		return 0, skipValue(text, i), operatorType
	}
	operator, end := scanString(text, i)
	return int64(operator), end, success
}
