package main

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// logFilters holds the filters as they were typed. They are read together, since some bear on others.
type logFilters struct {
	since, until, text, pattern                string
	severities, facilities, hosts, apps, peers []string
	ignoreCase                                 bool
}

func (f *logFilters) declare(flags *flag.FlagSet) {
	once := func(name, usage string, into *string) {
		flags.Func(name, usage, func(text string) error {
			if *into != "" {
				return fmt.Errorf("give -%s once", name)
			}
			*into = text
			return nil
		})
	}
	list := func(name, usage string, into *[]string) {
		flags.Func(name, usage, func(text string) error {
			*into = append(*into, strings.Split(text, ",")...)
			return nil
		})
	}
	flags.StringVar(&f.since, "since", "",
		"only records from this `time` on, such as 15m, 1w, today, 09:00, 'yesterday 14:30' or '2027-01-31 14:30'")
	flags.StringVar(&f.until, "until", "", "only records before this `time`")
	list("severity", "only this `level` and worse, such as warning; =warning for that alone", &f.severities)
	list("facility", "only these `facilities`, such as auth,authpriv", &f.facilities)
	list("host", "only these `hosts`, such as 'web-*,db[1-3]'; in any list, ! excludes", &f.hosts)
	list("app", "only these `programs`, such as 'sshd,postfix/*' or '!cron'", &f.apps)
	list("peer", "only records from these `addresses`, such as 192.0.2.7,10.1.0.0/16", &f.peers)
	once("text", "only messages that contain this `text`", &f.text)
	once("match", "only messages in which this `regexp` matches", &f.pattern)
	flags.BoolVar(&f.ignoreCase, "i", false, "ignore letter case in -text and -match")
}

func (f *logFilters) query(now time.Time) (q store.Query, err error) {
	q = store.Query{Hosts: f.hosts, Apps: f.apps, Text: f.text, IgnoreCase: f.ignoreCase}
	if q.Since, q.Until, err = parsePeriod(f.since, f.until, now); err != nil {
		return q, err
	}
	var errs [6]error
	q.Severities, errs[0] = record.ParseSeverities(f.severities)
	q.Facilities, errs[1] = record.ParseFacilities(f.facilities)
	_, errs[2] = record.ParseNames(f.hosts)
	_, errs[3] = record.ParseNames(f.apps)
	q.Peers, errs[4] = record.ParsePeers(f.peers)
	q.Pattern, errs[5] = f.compilePattern()
	for i, name := range [len(errs)]string{"severity", "facility", "host", "app", "peer", "match"} {
		if errs[i] != nil {
			return q, fmt.Errorf("-%s: %w", name, errs[i])
		}
	}
	return q, nil
}

func (f *logFilters) compilePattern() (*regexp.Regexp, error) {
	switch {
	case f.pattern == "":
		return nil, nil
	case f.ignoreCase:
		return regexp.Compile("(?i)" + f.pattern)
	}
	return regexp.Compile(f.pattern)
}
