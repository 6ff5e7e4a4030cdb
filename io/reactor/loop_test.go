package reactor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/io/reactor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// run calls setUp before the loop starts, and returns when it has stopped.
func run(t testing.TB, options reactor.Options, setUp func(*reactor.Loop)) {
	loop, err := reactor.New(options)
	if err != nil {
		t.Fatal(err)
	}
	setUp(loop)
	if err := loop.Run(); err != nil {
		t.Fatal(err)
	}
	if loop.Post(func() {}) {
		t.Error("a stopped loop took a post")
	}
}

// runOnClock is run on the test's own clock, where times are exact.
func runOnClock(t *testing.T, setUp func(*reactor.Loop)) {
	synctest.Test(t, func(t *testing.T) { run(t, reactor.Options{Poller: memnet.NewPoller()}, setUp) })
}

func TestAPeriodicTimerDoesNotDrift(t *testing.T) {
	var ticks []time.Duration
	runOnClock(t, func(loop *reactor.Loop) {
		loop.Every(10*time.Millisecond, func() {
			ticks = append(ticks, loop.Now()/time.Millisecond)
			if time.Sleep(3 * time.Millisecond); len(ticks) == 3 {
				time.Sleep(22 * time.Millisecond)
			}
		})
		loop.After(75*time.Millisecond, loop.Stop)
	})
	if want := []time.Duration{10, 20, 30, 55, 60, 70}; !slices.Equal(ticks, want) {
		t.Errorf("ticked at %d ms, want %d", ticks, want)
	}
}

func TestTimersFireWhenDueUnlessStopped(t *testing.T) {
	const count = 20000
	random, fired := rand.New(rand.NewPCG(1, 1)), 0
	runOnClock(t, func(loop *reactor.Loop) {
		for i := range count {
			due := time.Duration(1+random.IntN(1000)) * time.Second
			timer := loop.After(time.Duration(random.IntN(1000))*time.Second, func() {
				if fired++; loop.Now() != due || i%2 == 0 {
					t.Errorf("timer %d, due at %v, fired at %v", i, due, loop.Now())
				}
			})
			if timer.Reset(due); i%2 == 0 {
				timer.Stop()
			}
		}
		loop.After(time.Hour, loop.Stop)
	})
	if fired != count/2 {
		t.Errorf("%d fired, want %d", fired, count/2)
	}
}

func BenchmarkTimerReset(b *testing.B) {
	for _, count := range []int{1000, 100000, 1000000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			run(b, reactor.Options{Poller: memnet.NewPoller()}, func(loop *reactor.Loop) {
				timers := make([]*reactor.Timer, count)
				for i := range timers {
					timers[i] = loop.After(time.Hour, loop.Stop)
				}
				for b.Loop() {
					timers[rand.IntN(count)].Reset(time.Hour + rand.N(time.Hour))
				}
				loop.Stop()
			})
		})
	}
}
