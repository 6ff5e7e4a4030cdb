package netcal

// A Code says how a request ended.
type Code int

// The codes of the protocol.
const (
	Success Code = iota
	DivZero
	ModZero
	IllegalOperation
	// Overflow says that an operand or the result does not fit in 32 bits.
	Overflow
	BadRequest
	// Busy says that the server shed the request under overload. It is safe to retry.
	Busy
	InternalError
)

// An outcome is a Code and, for a bad request, its cause. The set is closed, so no reply can quote a request.
type outcome uint8

const (
	success outcome = iota
	divZero
	modZero
	illegalOperation
	overflow
	busy
	internalError

	emptyPayload
	notObject
	invalidJSON
	trailingJunk
	missingOperand
	missingOperator
	repeatedField
	mixedKeys
	fraction
	operandType
	operatorType

	frameTooLarge
	frameUnclosed
	frameTruncated
)

var outcomes = [...]struct {
	code Code
	desc string
}{
	success:          {Success, "success"},
	divZero:          {DivZero, "div zero"},
	modZero:          {ModZero, "mod zero"},
	illegalOperation: {IllegalOperation, "illegal operation"},
	overflow:         {Overflow, "overflow"},
	busy:             {Busy, "busy"},
	internalError:    {InternalError, "internal error"},

	emptyPayload:    {BadRequest, "bad request: empty payload"},
	notObject:       {BadRequest, "bad request: not a JSON object"},
	invalidJSON:     {BadRequest, "bad request: invalid JSON"},
	trailingJunk:    {BadRequest, "bad request: trailing junk"},
	missingOperand:  {BadRequest, "bad request: missing operand"},
	missingOperator: {BadRequest, "bad request: missing operator"},
	repeatedField:   {BadRequest, "bad request: repeated field"},
	mixedKeys:       {BadRequest, "bad request: mixed key families"},
	fraction:        {BadRequest, "bad request: not a whole number"},
	operandType:     {BadRequest, "bad request: operand is not a number"},
	operatorType:    {BadRequest, "bad request: operator is not a number or a string"},

	frameTooLarge:  {BadRequest, "bad request: frame too large"},
	frameUnclosed:  {BadRequest, "bad request: no closing separator"},
	frameTruncated: {BadRequest, "bad request: input ended inside a frame"},
}

// or keeps the first of two faults.
func (o outcome) or(next outcome) outcome {
	if o != success {
		return o
	}
	return next
}

func (o outcome) reply(result int32) Reply {
	return Reply{Code: outcomes[o].code, Desc: outcomes[o].desc, Result: result}
}
