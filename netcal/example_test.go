package netcal_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/hsha-go/hsha/netcal"
)

func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := netcal.NewServer()
	go func() { _ = server.Serve(listener) }()

	ctx := context.Background()
	client, err := netcal.Dial(ctx, listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.Calc(ctx, 6, '*', 7))
	fmt.Println(client.Batch(ctx, []netcal.Request{{X: -7, Op: '%', Y: 2}, {X: 1, Op: '/', Y: 0}}))

	_ = client.Close()
	_ = server.Shutdown(ctx)
	// Output:
	// 42 <nil>
	// [{0 success -1} {1 div zero 0}] <nil>
}

func ExampleAnswerJSON() {
	reply, code := netcal.AnswerJSON(nil, []byte(`{"x": 1e3, "op": "-", "y": 1}`))
	fmt.Println(string(reply), code == netcal.Success)
	// Output: {"code":0,"desc":"success","result":999} true
}
