// Package hsha is a half-sync/half-async server. You write a plain blocking [Handler]; the [Server] does the framing,
// keeps replies in order, bounds memory and time, and stops without losing a request.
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
// and its replies leave in request order unless [Server.Unordered] does. A Server is one protocol; several share
// reactors, workers and memory through [Server.Host].
//
// # Answering
//
// A handler appends to the reply it is given and returns it. It copies what it keeps of the request, and passes its
// context, which is that request's own, to whatever blocks. It can also:
//   - return nil, to send nothing;
//   - return [ErrClose] with its reply, to make that the last;
//   - return another error, which [Server.OnError] turns into the protocol's error reply;
//   - call [Defer], to answer later from any goroutine with [Reply.Done], or to stream with [Reply.Send],
//     [Reply.Write] and [Reply.Read].
//
// Middleware wraps a Handler, and learns each request's outcome from [AfterReply].
//
// # Connections
//
// A [Conn] is a handle that any goroutine may keep. [State] holds a value for each, and [Server.OnOpen],
// [Server.OnDrain] and [Server.OnClose] mark its life. At the end of a request that its codec has marked with
// [codec.Pivot], a handler can [Switch] the connection to another Server, [StartTLS] on it, or [Hijack] it as a
// net.Conn.
//
// # Pushes
//
// A push is a message that answers no request. The calls differ in what they do about a receiver that lags:
//   - [Conn.Send] and [Broadcast] close it, so they are for occasional messages;
//   - [Conn.SendContext] and [BroadcastContext] wait for it;
//   - [Conn.Broadcast] holds back the peer that the message came from;
//   - [Conn.TrySend] drops the message.
//
// # Calling out
//
// A [Client] pipelines all handlers' requests to a back end over the server's own reactors: [Client.Call] waits for
// the answer, and [Client.Forward] makes it the handler's reply. [Server.Dial] opens a connection that is served like
// an accepted one, and [Join] makes two connections a tunnel.
//
// # Limits
//
// What peers make the server hold counts against the [Limits], which are on by default. A peer that sends faster than
// it reads is paused, and one that has stalled makes way when others need its memory. A panic fails its own request.
//
// # Stopping
//
// [Server.Shutdown] answers everything that was read, waits until the peers have it, and returns nil only if nothing
// was dropped. [Server.Close] does not wait.
//
// Package hshatest runs a Server without sockets, on a clock that the test advances. The packages under services serve
// HTTP, WebSocket and syslog. The repository's docs/library.md is the longer guide.
package hsha
