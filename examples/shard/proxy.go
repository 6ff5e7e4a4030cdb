package main

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"sync/atomic"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/examples/resp"
)

// A proxy has a client for each shard.
type proxy []*hsha.Client

func newServer(backends []string) *hsha.Server {
	p := make(proxy, len(backends))
	srv := &hsha.Server{Codec: resp.Commands{}, Handler: p.handle, OnError: resp.ErrorReply, Inline: true}
	for i, address := range backends {
		p[i] = &hsha.Client{Address: address, Codec: resp.Answers{}, Host: srv, Limits: hsha.Limits{MaxFrame: 16 << 20}}
	}
	return srv
}

// hasOneKey says that a command's first argument is its only key. None of these blocks or changes its connection,
// which all clients share.
func hasOneKey(name string, args int) bool {
	switch name {
	case "get", "set", "setex", "setnx", "getdel", "append", "strlen", "incr", "incrby", "decr", "decrby", "expire",
		"persist", "ttl", "type", "hget", "hset", "hdel", "hgetall", "hincrby", "lpush", "rpush", "lpop", "rpop", "llen",
		"lrange", "sadd", "srem", "spop", "sismember", "smembers", "zadd", "zrem", "zscore", "zrange", "zpopmin":
		return args > 0
	}
	return (name == "del" || name == "exists") && args == 1
}

func (p proxy) handle(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	words, err := resp.AppendWords(make([][]byte, 0, 4), request)
	if len(words) == 0 {
		return nil, err
	}
	switch name, args := string(appendLower(make([]byte, 0, 16), words[0])), words[1:]; {
	case hasOneKey(name, len(args)):
		if !resp.IsArray(request) {
			request = resp.AppendArray(reply, words...)
		}
		p[p.shardOf(args[0])].Forward(ctx, request)
		return nil, nil
	case len(args) > 0 && name == "mget":
		p.mget(ctx, args)
		return nil, nil
	case len(args) == 0 && name == "ping":
		return append(reply, "+PONG\r\n"...), nil
	case len(args) == 1 && name == "echo":
		return resp.AppendString(reply, args[0]), nil
	case name == "quit":
		return append(reply, resp.OK...), hsha.ErrClose
	}
	return nil, fmt.Errorf("the proxy does not serve %.32q with %d arguments", words[0], len(words)-1)
}

func (p proxy) shardOf(key []byte) int { return int(crc32.ChecksumIEEE(key) % uint32(len(p))) }

// mget asks each shard for its own keys. The last answer to come finishes the reply, or the first failure does.
func (p proxy) mget(ctx context.Context, keys [][]byte) {
	places := map[int][]int{} // of each shard's keys
	for i, key := range keys {
		shard := p.shardOf(key)
		places[shard] = append(places[shard], i)
	}
	reply, values := hsha.Defer(ctx), make([][]byte, len(keys))
	var owed atomic.Int64
	owed.Store(int64(len(places)))
	for shard, own := range places {
		command := [][]byte{[]byte("MGET")}
		for _, i := range own {
			command = append(command, keys[i])
		}
		p[shard].Go(ctx, resp.AppendArray(nil, command...), func(answer []byte, err error) {
			found, ok := resp.AppendStrings(nil, bytes.Clone(answer)) // it is ours only until we return
			if err == nil && (!ok || len(found) != len(own)) {
				err = fmt.Errorf("%s answered MGET with %.80q", p[shard].Address, answer)
			}
			if err != nil {
				reply.Done(nil, err)
				return
			}
			for n, i := range own {
				values[i] = found[n]
			}
			if owed.Add(-1) == 0 {
				reply.Done(resp.AppendArray(nil, values...), nil)
			}
		})
	}
}

// appendLower is bytes.ToLower without its allocation.
func appendLower(dst, name []byte) []byte {
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}
