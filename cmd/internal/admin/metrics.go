package admin

import (
	"net/http"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hsha-go/hsha"
)

// metricsHandler reads the source once per scrape, so requests pay nothing for Prometheus.
func metricsHandler(source Source, about About) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{source, about},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct {
	source Source
	about  About
}

// Describe sends nothing, which tells the registry to learn the metrics from each scrape.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	s, out := c.source.Status(), scrape(metrics)
	out.sample("build_info", "Always 1; the labels say what runs.", prometheus.GaugeValue, 1,
		prometheus.Labels{"version": c.about.Version, "service": c.about.Service, "goversion": runtime.Version()})
	draining := 0.0
	if c.about.Draining() {
		draining = 1
	}
	out.gauge("draining", "1 once the server has been told to stop.", draining)
	out.gauge("processes", "Processes that are serving.", float64(s.Processes))
	out.counter("process_restarts", "Serving processes that were replaced after they ended.", uint64(s.Restarts))

	out.gauge("connections", "Open connections.", float64(s.Conns))
	out.counter("connections_accepted", "Connections accepted.", s.Accepted)
	for cause, count := range s.Closes {
		out.sample("connections_closed_total", "Connections closed, by cause.", prometheus.CounterValue,
			float64(count), prometheus.Labels{"cause": hsha.CloseCause(cause).String()})
	}
	out.counter("requests", "Requests that were run or refused.", s.Requests)
	out.counter("requests_busy", "Requests refused because they waited too long for a worker.", s.Busy)
	out.counter("requests_timed_out", "Requests that failed because a deadline passed.", s.Timeouts)
	out.counter("panics", "Panics in handlers, hooks and codecs.", s.Panics)
	out.counter("read_bytes", "Bytes read from sockets.", s.BytesRead)
	out.counter("written_bytes", "Bytes written to sockets.", s.BytesWritten)
	out.counter("dropped_packets", "Datagrams dropped by a limit or by the kernel.", s.DroppedPackets)

	out.gauge("queue_depth", "Jobs waiting for a worker.", float64(s.Queued))
	out.gauge("workers_busy", "Workers that have a job.", float64(s.Workers))
	out.gauge("buffered_bytes", "Memory that counts against -max-memory.", float64(s.Buffered))
	out.gauge("stalled_seconds", "The longest that any reactor has been in its current turn.", s.Stalled.Seconds())
	out.counter("pauses", "Times that a limit paused a connection's reading.", s.Pauses)
	out.counter("wakeups", "Writes to an eventfd that woke a reactor.", s.Wakeups)

	out.histogram("queue_wait_seconds", "Time from a request's arrival to the start of its job.", &s.QueueWait)
	out.histogram("handler_seconds", "Time that a request ran.", &s.HandlerTime)
	out.histogram("loop_lag_seconds", "Length of a reactor's turns: how long an event can go unseen.", &s.LoopLag)

	for _, sample := range s.Samples {
		out.own(sample)
	}
}

type scrape chan<- prometheus.Metric

func describe(name, help string, labels prometheus.Labels) *prometheus.Desc {
	return prometheus.NewDesc("hsha_"+name, help, nil, labels)
}

func (s scrape) sample(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels), kind, value)
}

func (s scrape) own(sample Sample) {
	kind, labels := prometheus.GaugeValue, prometheus.Labels{}
	if sample.Kind == Counter {
		kind = prometheus.CounterValue
	}
	if sample.Label != "" {
		labels[sample.Label] = sample.LabelValue
	}
	s.sample(sample.Name, sample.Help, kind, float64(sample.Value), labels)
}

func (s scrape) gauge(name, help string, value float64) {
	s.sample(name, help, prometheus.GaugeValue, value, nil)
}

func (s scrape) counter(name, help string, value uint64) {
	s.sample(name+"_total", help, prometheus.CounterValue, float64(value), nil)
}

func (s scrape) histogram(name, help string, h *hsha.Histogram) {
	var total uint64
	buckets := make(map[float64]uint64, len(h.Counts))
	for i, count := range h.Counts {
		total += count
		if i < len(h.Counts)-1 {
			buckets[h.Bound(i).Seconds()] = total
		}
	}
	s <- prometheus.MustNewConstHistogram(describe(name, help, nil), total, h.Sum.Seconds(), buckets)
}
