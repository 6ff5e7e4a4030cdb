package netcal

// A calculation is a parsed request. Its numbers may be wider than the arithmetic allows.
type calculation struct {
	x, op, y int64
	fault    outcome // why the request is bad; the numbers then mean nothing
}

// refusal says why the calculation cannot be attempted, in the order of precedence that the protocol sets.
func (c calculation) refusal() outcome {
	switch {
	case c.fault != success:
		return c.fault
	case c.op != '+' && c.op != '-' && c.op != '*' && c.op != '/' && c.op != '%':
		return illegalOperation
	case !fits(c.x) || !fits(c.y):
		return overflow
	}
	return success
}

// evaluate works in 64 bits, where no pair of 32-bit operands can wrap or trap.
func (c calculation) evaluate() (int32, outcome) {
	if refusal := c.refusal(); refusal != success {
		return 0, refusal
	}
	var result int64
	switch c.op {
	case '+':
		result = c.x + c.y
	case '-':
		result = c.x - c.y
	case '*':
		result = c.x * c.y
	case '/':
		if c.y == 0 {
			return 0, divZero
		}
		result = c.x / c.y
	case '%':
		if c.y == 0 {
			return 0, modZero
		}
		result = c.x % c.y
	}
	if !fits(result) {
		return 0, overflow
	}
	return int32(result), success
}

func fits(n int64) bool { return n == int64(int32(n)) }
