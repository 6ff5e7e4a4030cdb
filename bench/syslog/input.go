package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

const trialTimeout = 5 * time.Minute

// firstStamp and a record every millisecond give the queries a known period.
var firstStamp = time.Now().Truncate(time.Hour).Add(-24 * time.Hour)

// input is what each connection sends.
type input [][]byte

// generate makes records of about 130 bytes, half in each RFC's form.
func (b *bench) generate(relp bool) input {
	random := rand.New(rand.NewPCG(1, 2))
	apps := []string{"sshd", "nginx", "cron", "postfix/smtpd", "kernel", "shop"}
	const padding = `GET /api/v2/orders?page=3 "Mozilla/5.0 (X11; Linux x86_64)" ` +
		`upstream=192.0.2.9:8080 cache=miss status=200`
	streams := make(input, b.conns)
	var message []byte
	for i := range b.records {
		priority := 8*random.IntN(24) + 7 - min(random.IntN(8), random.IntN(8))
		stamp := firstStamp.Add(time.Duration(i) * time.Millisecond)
		host, app, pid := random.IntN(b.hosts), apps[random.IntN(len(apps))], random.IntN(32768)
		if random.IntN(2) == 0 {
			message = fmt.Appendf(message[:0], "<%d>%s web%d %s[%d]: ", priority, stamp.Format(time.Stamp), host, app, pid)
		} else {
			message = fmt.Appendf(message[:0], "<%d>1 %s web%d %s %d - - ",
				priority, stamp.Format("2006-01-02T15:04:05.000000Z07:00"), host, app, pid)
		}
		message = fmt.Appendf(message, "request %d took %d ms: %s", i, random.IntN(900), padding[:random.IntN(len(padding))])
		stream := &streams[i%b.conns]
		if relp {
			*stream = fmt.Appendf(*stream, "%d syslog %d ", i/b.conns+1, len(message))
		}
		*stream = append(append(*stream, message...), '\n')
	}
	return streams
}

// send returns once the server has closed every connection, with the number of lines that it answered.
func (in input) send(address string) (answers int, err error) {
	var sending sync.WaitGroup
	counts, errs := make([]lineCount, len(in)), make([]error, len(in))
	for i, stream := range in {
		sending.Go(func() { errs[i] = sendOne(address, stream, &counts[i]) })
	}
	sending.Wait()
	for _, count := range counts {
		answers += int(count)
	}
	return answers, errors.Join(errs...)
}

func sendOne(address string, stream []byte, answers io.Writer) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(trialTimeout)); err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() {
		_, err := conn.Write(stream)
		written <- errors.Join(err, conn.(*net.TCPConn).CloseWrite())
	}()
	_, err = io.Copy(answers, conn)
	return errors.Join(err, <-written)
}

// sendDatagrams spins between them, since a sleep is too coarse to space them evenly.
func (in input) sendDatagrams(address string, rate int) error {
	conn, err := net.Dial("udp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	due := time.Now()
	for _, stream := range in {
		for line := range bytes.Lines(stream) {
			for due = due.Add(time.Second / time.Duration(rate)); time.Until(due) > 0; {
			}
			if _, err := conn.Write(line); err != nil {
				return err
			}
		}
	}
	return nil
}

type lineCount int

func (c *lineCount) Write(p []byte) (int, error) {
	*c += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
