// Package netcal is the NetCal network calculator: its wire format, its arithmetic, a server and a client.
// docs/netcal.md describes the protocol.
//
// On the server, [Codec] finds requests on the reactor, and [Handle] parses and answers each on a worker. Neither
// keeps state or allocates. A [Client] owns the two goroutines that write and read its connection, and any goroutine
// may call it.
package netcal
