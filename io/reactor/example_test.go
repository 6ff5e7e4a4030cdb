//go:build linux

package reactor_test

import (
	"errors"
	"fmt"
	"log"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/io/reactor"
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleLoop_Every() {
	loop, err := reactor.New(reactor.Options{})
	exitOn(err)
	ticks := 0
	loop.Every(time.Millisecond, func() {
		ticks++
		fmt.Println("tick", ticks)
		if ticks == 2 {
			loop.Stop()
		}
	})
	exitOn(loop.Run())
	// Output:
	// tick 1
	// tick 2
}

func ExampleLoop_Post() {
	loop, err := reactor.New(reactor.Options{})
	exitOn(err)
	go func() {
		answer := 6 * 7 // work that may block stays off the loop
		loop.Post(func() {
			fmt.Println(answer)
			loop.Stop()
		})
	}()
	exitOn(loop.Run())
	// Output: 42
}

func ExampleLoop_Watch() {
	loop, err := reactor.New(reactor.Options{})
	exitOn(err)
	var pipe [2]int
	exitOn(syscall.Pipe2(pipe[:], syscall.O_NONBLOCK|syscall.O_CLOEXEC))
	buffer := make([]byte, 4)
	exitOn(loop.Watch(pipe[0], reactor.Readable, reactor.Callbacks{OnReadable: func() {
		switch n, err := syscall.Read(pipe[0], buffer); {
		case n > 0:
			fmt.Printf("%s\n", buffer[:n])
			loop.Again(pipe[0], reactor.Readable) // epoll will not mention the rest again
		case !errors.Is(err, syscall.EAGAIN):
			loop.CloseFD(pipe[0])
			loop.Stop()
		}
	}}))
	loop.After(time.Millisecond, func() {
		_, err := syscall.Write(pipe[1], []byte("pingpong"))
		exitOn(errors.Join(err, syscall.Close(pipe[1])))
	})
	exitOn(loop.Run())
	// Output:
	// ping
	// pong
}
