package main

import "github.com/hsha-go/hsha/netcal"

var netcalService = service{
	name:    "netcal",
	summary: "the network calculator: framed JSON, or lines such as 6*7",
	define:  withoutFlags(netcal.NewServer),
}
