package main

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/hsha-go/hsha"
)

type calculation struct {
	Operator byte  `json:"oper"`
	X        int32 `json:"x"`
	Y        int32 `json:"y"`
}

type answer struct {
	Code        int    `json:"code"`
	Description string `json:"desc"`
	Result      int32  `json:"result"`
}

// calculateWithJSON is the calculator as most would first write it. It knows one dialect and ignores overflow, which
// only makes it faster.
func calculateWithJSON(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	var c calculation
	if err := json.Unmarshal(request, &c); err != nil {
		return nil, err
	}
	text := bytes.NewBuffer(reply)
	err := json.NewEncoder(text).Encode(c.answer())
	return text.Bytes(), err
}

func (c calculation) answer() answer {
	success := func(result int32) answer { return answer{Description: "success", Result: result} }
	switch {
	case c.Operator == '+':
		return success(c.X + c.Y)
	case c.Operator == '-':
		return success(c.X - c.Y)
	case c.Operator == '*':
		return success(c.X * c.Y)
	case c.Operator == '/' && c.Y == 0:
		return answer{Code: 1, Description: "div zero"}
	case c.Operator == '/':
		return success(c.X / c.Y)
	case c.Operator == '%' && c.Y == 0:
		return answer{Code: 2, Description: "mod zero"}
	case c.Operator == '%':
		return success(c.X % c.Y)
	}
	return answer{Code: 3, Description: "illegal operation"}
}
