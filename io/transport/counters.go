package transport

import (
	"sync"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/stats"
	eventloop "github.com/hsha-go/hsha/io/reactor"
)

// counters are a reactor's own, and a copy that any goroutine may load.
type counters struct {
	stats.Counters
	mu        sync.Mutex
	published stats.Counters
}

func (c *counters) publish() {
	c.mu.Lock()
	c.published = c.Counters
	c.mu.Unlock()
}

func (c *counters) load(loop *eventloop.Loop) stats.Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	loaded := c.published
	loaded.Wakeups, loaded.Stalled = loop.Signal().Rings(), loop.Stalled()
	return loaded
}

func (c *counters) countJob(job *handoff.Job) {
	if job.Finished == 0 || job.Repeat {
		return
	}
	c.Requests += uint64(job.Finished)
	c.QueueWait.Observe(job.Started-job.Arrived, job.Finished)
	if job.Err == nil {
		c.HandlerTime.Observe((job.Ended-job.Started)/time.Duration(job.Finished), job.Finished)
	}
}
