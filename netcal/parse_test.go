package netcal

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// answerOf is the handler's reply to a request in the form that the codec hands over.
func answerOf(request string) string {
	reply, _ := Handle(nil, nil, []byte(request), nil) //nolint:staticcheck // Handle promises to accept a nil context
	return string(reply)
}

func checkOutcome(t *testing.T, c calculation, request string, want outcome, wantResult int32) {
	t.Helper()
	if result, got := c.evaluate(); got != want || result != wantResult {
		t.Errorf("%.80q gave %+v, want %+v", request, got.reply(result), want.reply(wantResult))
	}
}

type example struct {
	request string
	want    outcome
	result  int32
}

var jsonExamples = []example{
	{`{"oper":43,"x":10,"y":20}`, success, 30},
	{" {\r\n\t\"Y\" : 3 , \"OP\" : \"-\" , \"X\" : -0 }\n", success, -3},
	{`{"DataX":7,"dataY":2,"Oper":"\/"}`, success, 3},
	{`{"\u0078":1,"\u0059":2,"op":"\u002b"}`, success, 3},
	{`{"x":1e3,"y":2500e-2,"op":4.3E+1}`, success, 1025},
	{`{"x":0e999999999999999999999,"y":-0.000,"op":43}`, success, 0},
	{`{"x":-2147483648,"y":-1,"op":"%"}`, success, 0},
	{`{"a":{"x":[1.5,{},[],null,true,"}"]},"x":1,"y":2,"op":43,"a":0.5,"":false}`, success, 3},
	{`{"x":1,"y":2,"op":43," x":0,"\u0000x":0,"xx":0,"operator":0,"my_second":0,"\u0178":0}`, success, 3},
	{`{"x":1,"y":2,"op":299}`, illegalOperation, 0},
	{`{"x":1,"y":2,"op":4294967339}`, illegalOperation, 0},
	{`{"x":1,"y":2,"op":"\u000b"}`, illegalOperation, 0},
	{`{"x":1,"y":2,"op":"++"}`, illegalOperation, 0},
	{`{"x":1,"y":2,"op":""}`, illegalOperation, 0},
	{`{"x":1e30,"y":0,"op":"^"}`, illegalOperation, 0},
	{`{"x":1e30,"y":0,"op":"/"}`, overflow, 0},
	{`{"x":18446744073709551617,"y":0,"op":"*"}`, overflow, 0},
	{`{"x":1,"y":1e18446744073709551616,"op":"*"}`, overflow, 0},
	{`{"x":1e30,"y":0.5,"op":"^"}`, fraction, 0},
	{`{"x":1.0000000000000000000000001,"y":1,"op":43}`, fraction, 0},
	{`{"x":1e-18446744073709551616,"y":1,"op":43}`, fraction, 0},
	{`{"x":1,"y":1,"op":43.5}`, fraction, 0},
	{`{"x":"1","y":1,"op":43}`, operandType, 0},
	{`{"x":1,"y":null,"op":43}`, operandType, 0},
	{`{"x":1,"y":1,"op":["+"]}`, operatorType, 0},
	{`{"x":1,"X":1,"y":1,"op":43}`, repeatedField, 0},
	{`{"x":1,"y":1,"op":43,"oper":43}`, repeatedField, 0},
	{`{"x":1,"right":1,"op":43}`, mixedKeys, 0},
	{`{"x":1,"y":1,"op":43,"datay":1}`, mixedKeys, 0},
	{`{}`, missingOperand, 0},
	{`{"x":1,"y":1}`, missingOperator, 0},
	{`{"x":1,"y":1,"op":43}{}`, trailingJunk, 0},
	{"{\"x\":1,\"y\":1,\"op\":43}\x00", trailingJunk, 0},
	{`{"x":1,"y":1,"op":43,}`, invalidJSON, 0},
	{`{"x":01,"y":1,"op":43}`, invalidJSON, 0},
	{`{"x":+1,"y":1,"op":43}`, invalidJSON, 0},
	{`{"x":1.,"y":1,"op":43}`, invalidJSON, 0},
	{`{"x":1e,"y":1,"op":43}`, invalidJSON, 0},
	{`{"x":1,"y":1,"op":43,"a":[1}}`, invalidJSON, 0},
	{`{"x":1,"y":1,"op":43,"a":"\u12`, invalidJSON, 0},
	{`[1,2]`, notObject, 0},
	{" \n", emptyPayload, 0},
}

func TestJSONRequests(t *testing.T) {
	for _, e := range jsonExamples {
		c, _, _ := parse([]byte(crlf + e.request))
		checkOutcome(t, c, e.request, e.want, e.result)
	}
}

var textExamples = []example{
	{"7--2", success, 9},
	{"-7 % 2", success, -1},
	{"7 -2", success, 5},
	{"\t+007 * +2 ", success, 14},
	{"10.0+1e3", success, 1010},
	{"-2147483648+0", success, -2147483648},
	{"1/0", divZero, 0},
	{"1%-0", modZero, 0},
	{"2^3", illegalOperation, 0},
	{"6 × 7", illegalOperation, 0},
	{"6 e 7", illegalOperation, 0},
	{"6 \u012b 7", illegalOperation, 0},
	{"65536*32768", overflow, 0},
	{"2147483648 / 0", overflow, 0},
	{"1.5 ^ 2", fraction, 0},
	{"1 22", missingOperator, 0},
	{"-5", missingOperator, 0},
	{"1e+3", missingOperator, 0},
	{"1 +", missingOperand, 0},
	{"2 ** 3", operandType, 0},
	{"1. + 2", operandType, 0},
	{"hello", operandType, 0},
	{"1 + 2 + 3", trailingJunk, 0},
	{"1,000 + 2", trailingJunk, 0},
}

func TestTextRequests(t *testing.T) {
	for _, e := range textExamples {
		c, _, _ := parse([]byte(e.request))
		checkOutcome(t, c, e.request, e.want, e.result)
	}
}

func hugeExamples(size int) map[string]example {
	zeros := strings.Repeat("0", size)
	with := func(members string) string { return `{"op":43,"y":1,` + members + `}` }
	return map[string]example{
		"long integer":    {with(`"x":1` + zeros), overflow, 0},
		"scaled down":     {with(fmt.Sprintf(`"x":7%se-%d`, zeros, size)), success, 8},
		"scaled up":       {with(fmt.Sprintf(`"x":0.%s7e%d`, zeros, size+2)), success, 71},
		"late fraction":   {with(`"x":1.` + zeros + `1`), fraction, 0},
		"padded exponent": {with(`"x":1e` + zeros + `2`), success, 101},
		"long exponent":   {with(`"x":1e1` + zeros), overflow, 0},
		"long key":        {with(`"x":1,"` + zeros + `x":2`), success, 2},
		"deep":            {with(`"x":1,"a":` + strings.Repeat("[", size/2) + strings.Repeat("]", size/2)), success, 2},
		"deep, unclosed":  {with(`"x":1,"a":` + strings.Repeat(`{"a":`, size/5)), invalidJSON, 0},
		"padded text":     {zeros + "6*7", success, 42},
	}
}

func TestMegabyteRequestsAreExact(t *testing.T) {
	for _, e := range hugeExamples(1 << 20) {
		c, _, _ := parse([]byte(e.request))
		checkOutcome(t, c, e.request, e.want, e.result)
	}
}

func TestBadRequestsAreAnsweredInTheirDialect(t *testing.T) {
	const bad = `{"code":5,"desc":"bad request: `
	for request, want := range map[string]string{
		"\r\n1 +":                    "5 0",
		"\n1 +":                      "0 5",
		"1 +":                        "error: bad request: missing operand",
		"hello":                      "error: bad request: operand is not a number",
		"\r\nhello":                  bad + `not a JSON object","result":0}` + "\n",
		" {":                         bad + `invalid JSON","result":0}`,
		"\n{\"op\":1.5,\"first\":1}": bad + `not a whole number","exitCode":5,"exitcode":5,"result":0}` + "\n",
	} {
		if got := answerOf(request); got != want {
			t.Errorf("%q gave %q, want %q", request, got, want)
		}
	}
}

func TestEveryReplyIsUnder128Bytes(t *testing.T) {
	for o := range outcome(len(outcomes)) {
		result := int32(0)
		if o == success {
			result = -1 << 31
		}
		if frame := appendFrame(nil, jsonWithExitCode.appendReply(nil, result, o, true), 0); len(frame) >= 128 {
			t.Errorf("%d bytes: %q", len(frame), frame)
		}
	}
}

func TestAnswerJSONTakesNoText(t *testing.T) {
	for payload, want := range map[string]string{
		"\r\n" + `{"x":6,"y":7,"op":"*"}`: `0 >{"code":0,"desc":"success","result":42}`,
		`{"first":6,"second":0,"op":47}`:  `1 >{"code":1,"desc":"div zero","exitCode":1,"exitcode":1,"result":0}`,
		"6*7":                             `5 >{"code":5,"desc":"bad request: not a JSON object","result":0}`,
	} {
		reply, code := AnswerJSON([]byte(">"), []byte(payload))
		if got := fmt.Sprintf("%d %s", code, reply); got != want {
			t.Errorf("%q gave %s, want %s", payload, got, want)
		}
	}
}

func TestAnswerQuery(t *testing.T) {
	for _, e := range []example{
		{"6|*|7", success, 42}, {"6| |7", success, 13}, {" 6|45|-7.0", success, 13}, {"6|/|0", divZero, 0},
		{"6|plus|7", illegalOperation, 0}, {"6|7|7", illegalOperation, 0}, {"1e10|+|1", overflow, 0},
		{"|+|7", missingOperand, 0}, {"6||7", missingOperator, 0}, {"6+1|+|7", trailingJunk, 0},
		{"6|+|seven", operandType, 0}, {"6|^|0.5", fraction, 0},
	} {
		query := strings.Split(e.request, "|")
		reply, code := AnswerQuery(nil, query[0], query[1], query[2])
		if !bytes.Equal(reply, jsonPlain.appendReply(nil, e.result, e.want, false)) || code != outcomes[e.want].code {
			t.Errorf("%q gave %s with code %d, want %+v", query, reply, code, e.want.reply(e.result))
		}
	}
}
