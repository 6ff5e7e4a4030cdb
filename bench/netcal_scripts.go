package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/servers/wire"
)

// calculations makes NetCal requests with varied operands. It works out the replies itself, so that a fault in the
// handler that all servers share still shows.
func calculations(slow bool) *load.Script {
	opening := "{"
	if slow {
		opening = wire.SlowMark
	}
	random := rand.New(rand.NewPCG(1, 2))
	exchanges := make([]load.Exchange, 1021)
	for i := range exchanges {
		x, y := random.IntN(20001)-10000, random.IntN(999)+1
		operator := random.IntN(5)
		result := [...]int{x + y, x - y, x * y, x / y, x % y}[operator]
		exchanges[i] = load.Exchange{
			Request: netcalFrame(`%s"oper":%d,"x":%d,"y":%d}`, opening, "+-*/%"[operator], x, y),
			Reply:   netcalFrame(`{"code":0,"desc":"success","result":%d}`, result),
		}
	}
	return load.NewScript(exchanges...)
}

// slowOrBusy is slow calculations that the server may shed.
func slowOrBusy() *load.Script {
	script := calculations(true)
	script.Match = load.OrRefusal(netcalFrame(`{"code":6,"desc":"busy","result":0}`))
	return script
}

func netcalFrame(format string, args ...any) []byte {
	payload := fmt.Sprintf(format, args...) + "\n"
	return fmt.Appendf(nil, "%d\r\n%s\r\n", len(payload), payload)
}

// echoes makes a few different frames of random bytes.
func echoes(size int) *load.Script {
	exchanges := make([]load.Exchange, 3)
	for i := range exchanges {
		frame := wire.Frame(wire.Noise(byte(i), size))
		exchanges[i] = load.Exchange{Request: frame, Reply: frame}
	}
	return load.NewScript(exchanges...)
}
