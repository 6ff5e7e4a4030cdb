package netcal

const (
	// wide is the magnitude past which numbers stop growing. It is beyond any operand, and beyond the length of any
	// input, so that an exponent which reaches it decides as the true one would.
	wide = 1 << 48
	// malformed is the position that a scanner returns for text that breaks its grammar.
	malformed = -1
)

func isDigit(c byte) bool { return c-'0' <= 9 }

// at is text[i], or 0 outside the text. No grammar here accepts a 0.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

// skipSpace passes JSON's whitespace, which is also that of text requests.
func skipSpace(text []byte, i int) int {
	for ; uint(i) < uint(len(text)); i++ {
		if c := text[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			break
		}
	}
	return i
}

// scanDigits reads a run of digits, which may be empty, and stops counting at wide.
func scanDigits(text []byte, i int) (value int64, end int) {
	for ; uint(i) < uint(len(text)) && isDigit(text[i]); i++ {
		if value < wide {
			value = value*10 + int64(text[i]-'0')
		}
	}
	return value, i
}

// scanNumber reads a decimal number with an optional sign, point and exponent. It is exact at any length: the fault
// is fraction unless the number is whole, and operandType, with a malformed end, if there is no number.
func scanNumber(text []byte, i int) (value int64, end int, fault outcome) {
	sign, start := scanSign(text, i)
	value, end = scanDigits(text, start)
	if end == start {
		return 0, malformed, operandType
	}
	if continuesNumber(at(text, end)) {
		value, end, fault = scanScaled(text, start, end)
	}
	return sign * value, end, fault
}

func continuesNumber(c byte) bool { return c == '.' || c|0x20 == 'e' }

// scanSign does not branch, since no processor can predict the signs of operands.
func scanSign(text []byte, i int) (sign int64, end int) {
	c := at(text, i)
	minus := oneIf(c == '-')
	return int64(1 - 2*minus), i + minus + oneIf(c == '+')
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// scanScaled finishes a number whose first digits, text[start:point], are followed by a point or an exponent.
func scanScaled(text []byte, start, point int) (value int64, end int, fault outcome) {
	end = point
	if text[point] == '.' {
		if _, end = scanDigits(text, point+1); end == point+1 {
			return 0, malformed, operandType
		}
	}
	digits, wholeDigits := text[start:end], int64(point-start)
	if at(text, end)|0x20 == 'e' {
		sign, from := scanSign(text, end+1)
		if exponent, to := scanDigits(text, from); to > from { // otherwise the e is no part of the number
			wholeDigits, end = wholeDigits+sign*exponent, to
		}
	}
	for _, c := range digits {
		switch {
		case c == '.':
		case wholeDigits > 0:
			value = min(value*10+int64(c-'0'), wide)
			wholeDigits--
		case c != '0':
			return 0, end, fraction
		}
	}
	for ; wholeDigits > 0 && value != 0 && value < wide; wholeDigits-- {
		value = min(value*10, wide)
	}
	return value, end, success
}
