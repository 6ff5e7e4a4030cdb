package main

import (
	"errors"
	"flag"
	"strings"
	"testing"
)

func TestEachServiceHasExamplesThatRunIt(t *testing.T) {
	for _, service := range services {
		if len(examples[service.name]) < 2 {
			t.Errorf("%s has too few examples", service.name)
		}
		for _, e := range examples[service.name] {
			if s, err := readLine(e.args); err != nil && !errors.Is(err, errCheck) || s.service.name != service.name {
				t.Errorf("%s: runs %q: %v", e.args, s.service.name, err)
			}
		}
	}
}

func TestAServicesHelpLeavesOutTheOthers(t *testing.T) {
	for line, general := range map[string]bool{
		"syslog -help": false, "help syslog": false, "-h syslog": false, "-help": true, "help me": true, "-help -x": true,
	} {
		s, err := readLine(line)
		var help strings.Builder
		s.printHelp(&help)
		if text := help.String(); !errors.Is(err, flag.ErrHelp) || !strings.Contains(text, "-routes file") ||
			strings.Contains(text, "-root") != general || strings.Contains(text, "-retain 30d") == general {
			t.Errorf("%s: %v:\n%s", line, err, text)
		}
	}
}

func TestEchoRefusesAQueueWaitThatWouldCutItsStream(t *testing.T) {
	if _, err := readLine("echo -max-queue-wait 5ms"); err == nil || !strings.Contains(err.Error(), "-max-queue-wait") {
		t.Errorf("got %v", err)
	}
}
