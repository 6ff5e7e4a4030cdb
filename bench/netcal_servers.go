package main

import (
	"strings"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/report"
)

func netcalSuite() harness.Suite {
	return harness.Suite{Servers: netcalServers(), Workloads: netcalWorkloads()}
}

func netcalServers() []harness.Server {
	server := func(name string, role report.Role, program, args string) harness.Server {
		return harness.Server{Name: name, Role: role, Dir: "servers/" + program, Args: strings.Fields(args)}
	}
	ours := func(name, args string) harness.Server { return server(name, report.Ours, "hsha", args) }
	shipped := func(name, args string, scraped bool) harness.Server {
		s := ours(name, "-workers 16 -log-level warn "+args)
		s.Dir, s.Scraped = "../cmd/hshaserver", scraped
		return s
	}
	gnet := func(name string, role report.Role, args string) harness.Server {
		s := server(name, role, "gnet", args)
		s.Tags = "poll_opt" // gnet's faster poller
		return s
	}
	// With Ps to spare, the kernel and not Go's scheduler decides when a cheap request runs beside busy handlers.
	withProcs := func(s harness.Server) harness.Server {
		s.Name, s.Env = s.Name+"-procs", []string{"GOMAXPROCS=18"}
		return s
	}
	var (
		net      = server("net", report.Peer, "net", "")
		pond     = server("net-pond", report.Peer, "pond", "")
		gnetPool = gnet("gnet-pool", report.Peer, "")
		netpoll  = server("netpoll", report.Peer, "netpoll", "")
	)
	return []harness.Server{
		ours("hsha", "-workers 16"),
		ours("hsha-256", ""),
		ours("hsha-reserve", "-workers 16 -reserve-procs"),
		ours("hsha-parallel", "-workers 16 -parallel 32"),
		ours("hsha-parallel-256", "-parallel 32"),
		ours("hsha-shed", "-workers 16 -max-queue-wait "+queueWait.String()),
		ours("hsha-inline", "-inline"),
		ours("hsha-reactors2", "-workers 16 -reactors 2"),
		ours("hsha-poll", "-workers 16 -poller poll"),
		ours("hsha-select", "-workers 16 -poller select"),
		ours("hsha-uring", "-workers 16 -poller uring"),
		ours("hsha-net", "-workers 16 -poller net"),
		ours("hsha-uring-inline", "-inline -poller uring"),
		shipped("hshaserver", "", false),
		shipped("hshaserver-admin", "", true),
		shipped("hshaserver-processes2", "-processes 2", false),

		net, pond, gnetPool, netpoll,
		withProcs(net), withProcs(pond), withProcs(gnetPool), withProcs(netpoll),
		gnet("gnet-pool-tuned", report.Peer, "-multicore -edge"),
		server("netpoll-tuned", report.Peer, "netpoll", "-pollers 2"),

		server("net-json", report.Scale, "net", "-json"),
		gnet("gnet-inline", report.Scale, "-inline"),
		gnet("gnet-inline-tuned", report.Scale, "-inline -multicore -edge"),
		server("nbio-inline", report.Scale, "nbio", ""),
		server("floor", report.Floor, "floor", ""),
	}
}
