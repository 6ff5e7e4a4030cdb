package main

import (
	"flag"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/services/httpd"
	"github.com/hsha-go/hsha/services/httpd/accesslog"
	"github.com/hsha-go/hsha/services/httpd/site"
)

var httpService = service{
	name:     "http",
	summary:  "an HTTP/1.1 and HTTP/2 server",
	noInline: "HTTP handlers block, on files and on streamed bodies",
	define: func(flags *flag.FlagSet) opener {
		root := flags.String("root", "", "serve the files in this `directory`")
		accessLog := flags.String("access-log", "",
			"append a JSON line for each request to this `file`, which SIGHUP reopens; - is standard output")
		h2c := flags.Bool("h2c", false, "also serve HTTP/2 without TLS, to clients that start with it")
		flags.Lookup("h2c").DefValue = "" // The help shows no default for a switch.
		return func(log zerolog.Logger) (*instance, error) { return openHTTP(*root, *accessLog, *h2c, log) }
	},
}

func openHTTP(root, accessLogPath string, h2c bool, log zerolog.Logger) (*instance, error) {
	handler, err := site.New(root)
	if err != nil {
		return nil, usagef("-root: %w", err)
	}
	var access *accesslog.Log
	if accessLogPath != "" {
		if access, err = accesslog.Open(accessLogPath, log); err != nil {
			return nil, usagef("-access-log: %w", err)
		}
	}
	var counts statusCounts
	observe := func(outcome httpd.Outcome) {
		if counts[outcome.Status].Add(1); access != nil {
			access.Add(outcome)
		}
	}
	web := serving(httpd.Options{Observe: observe, CleartextHTTP2: h2c}.NewServer(handler))
	web.filePerConn = root != ""
	web.metrics = counts.samples
	if access != nil {
		web.reload, web.close = access.Reopen, access.Close
	}
	return web, nil
}

// statusCounts is indexed by status, which has three digits.
type statusCounts [1000]atomic.Uint64

func (c *statusCounts) samples() (all []admin.Sample) {
	series := admin.Series{
		Name: "http_responses_total", Label: "code",
		Help: "HTTP responses by status; 0 is a connection closed in place of one.",
	}
	for status := range c {
		// A series that appears only with its first failure would hide that one from rate().
		always := status == http.StatusOK || status == http.StatusInternalServerError ||
			status == http.StatusServiceUnavailable
		if count := c[status].Load(); count > 0 || always {
			series.LabelValue = strconv.Itoa(status)
			all = append(all, admin.Sample{Series: series, Value: count})
		}
	}
	return all
}
