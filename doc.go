// Package hsha is a half-sync/half-async server for Linux. You write a plain blocking [Handler]; the [Server] does
// the framing, keeps replies in order, bounds memory and time, and stops without losing a request.
//
//	srv := &hsha.Server{
//		Codec: codec.Lines(),
//		Handler: func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
//			return append(reply, bytes.ToUpper(request)...), nil
//		},
//	}
//	err := srv.ListenAndServe("127.0.0.1:8888")
//
// # Who runs what
//
// One reactor goroutine does all socket I/O, and cuts the input into requests with the [Server.Codec]. Handlers run
// on a pool of [Server.Workers]. One connection's handlers run one at a time unless [Server.Parallel] says otherwise,
// and its replies always leave in request order.
//
// # Answering
//
// A handler appends to the reply it is given and returns it. It can also:
//   - return nil, to send nothing;
//   - return [ErrClose] with its reply, to make that the last;
//   - return another error, which [Server.OnError] turns into the protocol's error reply;
//   - call [Defer], to answer later from any goroutine, or to stream a large reply or request.
//
// [Conn.Send] and [Broadcast] push messages that answer no request. [State] keeps a value per connection, and
// [Server.OnOpen], [Server.OnDrain] and [Server.OnClose] mark a connection's life.
//
// # Limits
//
// Every buffer counts against the [Limits], which are on by default. A peer that sends faster than it reads is
// paused, and one that falls too far behind on pushes is closed. A panic costs one request.
//
// # Stopping
//
// [Server.Shutdown] answers everything that was read and then closes. [Server.Close] does not wait.
//
// Package hshatest runs a Server without sockets, on a clock that the test advances.
package hsha
