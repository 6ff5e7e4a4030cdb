//go:build linux

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

// senderConfig makes rsyslog forward what logger gives it. It gives up a silent connection soon, and dials again.
const senderConfig = `
global(processInternalMessages="on")
module(load="imptcp") module(load="omrelp")
input(type="imptcp" address="127.0.0.1" port="514" ruleset="forward")
ruleset(name="forward") {
	action(type="omrelp" target="syslog" port="2514" template="RSYSLOG_SyslogProtocol23Format"
		timeout="2" conn.timeout="2" action.resumeRetryCount="-1" action.resumeInterval="1")
}
action(type="omfile" file="/dev/stderr")
`

func TestComposeSyslogLosesNothingFromASenderThatIsCutOffAndReconnected(t *testing.T) {
	const batch = 2000
	const plugins = "/usr/lib/*/rsyslog/"
	image := importPrograms(t,
		[]string{"rsyslogd", "logger", plugins + "imptcp.so", plugins + "omrelp.so", plugins + "lm*.so"},
		`ENTRYPOINT ["rsyslogd", "-n", "-iNONE"]`)
	config := filepath.Join(t.TempDir(), "rsyslog.conf")
	check(t, os.WriteFile(config, []byte(senderConfig), 0o644))
	names := []string{"web1", "web2", "web3"}
	var services strings.Builder
	for _, name := range names {
		fmt.Fprintf(&services, `%s: {image: %s, hostname: %[1]s, dns: [127.0.0.1], volumes: ["%[3]s:/etc/rsyslog.conf:ro"]},`,
			name, image, config)
	}
	s := newStack(t, services.String())
	server := s.serve("syslog")
	s.up(names...)
	var senders []container
	for _, name := range names {
		senders = append(senders, s.service(name))
		senders[len(senders)-1].awaitLog("] start", 1)
	}
	logAll := func(round int) {
		for _, sender := range senders {
			sender.log(syslogtest.Numbered("n", round*batch, (round+1)*batch))
		}
	}
	network, cut := s.project+"_default", senders[2]

	logAll(0)
	server.awaitRecords(batch, names...)
	cut.docker("network", "disconnect", network)
	logAll(1)
	server.awaitRecords(2*batch, names[:2]...)
	cut.awaitLog("session broken", 1)
	server.awaitRecords(batch, names[2])
	cut.docker("network", "connect", network)
	logAll(2)
	server.awaitRecords(3*batch, names...)

	// The database is on a volume, and a sender that vanished does not spoil the stop.
	server.stop()
	server.docker("start")
	server.awaitRecords(3*batch, names...)
}

// log hands messages to the container's own rsyslog.
func (c container) log(messages []string) {
	c.t.Helper()
	argv := strings.Fields("docker exec -i " + c.name + " logger --tcp -n 127.0.0.1 -P 514 -t shop")
	if got := (command{argv: argv, stdin: strings.Join(messages, "\n") + "\n"}).run(c.t); got.code != 0 {
		c.t.Fatalf("logger: %+v", got)
	}
}

// awaitRecords requires exactly the first count messages of each host, in order. RELP may repeat one after a break.
func (c container) awaitRecords(count int, hosts ...string) {
	c.t.Helper()
	for _, host := range hosts {
		var messages []string
		awaitContainers(c.t, fmt.Sprintf("%d records of %s are stored", count, host), func() bool {
			seen := map[string]bool{}
			messages = nil
			for _, record := range decodeSyslog(c.t, c.exec("hshactl", "logs", "-json", "-host", host, "-app", "shop")) {
				if !seen[record.Message] {
					seen[record.Message], messages = true, append(messages, record.Message)
				}
			}
			return len(messages) >= count
		})
		if !slices.Equal(messages, syslogtest.Numbered("n", 0, count)) {
			c.t.Fatalf("%s has %d records, want the first %d in order: %.300q", host, len(messages), count, fmt.Sprint(messages))
		}
	}
}
