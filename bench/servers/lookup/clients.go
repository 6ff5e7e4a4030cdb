package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/servers/wire"
	"github.com/hsha-go/hsha/examples/resp"
)

const (
	// poolSize leaves no request waiting for a connection.
	poolSize = 256
	// postgresPoolSize is smaller, as each connection is a process.
	postgresPoolSize = 32
)

// clients make handlers that append the value of the key in the request.
var clients = map[string]func(address string) (hsha.Handler, error){
	"client": viaClient, "go-redis": viaGoRedis, "rueidis": viaRueidis, "pgx": viaPgx, "http-client": viaHTTP,
}

func viaClient(address string) (hsha.Handler, error) {
	client, get := &hsha.Client{Address: address, Codec: resp.Answers{}}, []byte("GET")
	return func(ctx context.Context, _ *hsha.Conn, key, reply []byte) ([]byte, error) {
		command := resp.AppendArray(reply, get, key)
		answer, err := client.Call(ctx, command, command[len(command):])
		if err != nil {
			return nil, err
		}
		value, ok := resp.String(answer)
		if !ok {
			return nil, fmt.Errorf("GET gave %q", answer)
		}
		return append(reply, value...), nil
	}, nil
}

func viaGoRedis(address string) (hsha.Handler, error) {
	client := redis.NewClient(&redis.Options{Addr: address, PoolSize: poolSize})
	return func(ctx context.Context, _ *hsha.Conn, key, reply []byte) ([]byte, error) {
		value, err := client.Get(ctx, string(key)).Result()
		return append(reply, value...), err
	}, nil
}

func viaRueidis(address string) (hsha.Handler, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{address}, DisableCache: true, ForceSingleClient: true,
		PipelineMultiplex: -1, // one connection gives it the largest batches
	})
	return func(ctx context.Context, _ *hsha.Conn, key, reply []byte) ([]byte, error) {
		value, err := client.Do(ctx, client.B().Get().Key(string(key)).Build()).ToString()
		return append(reply, value...), err
	}, err
}

func viaPgx(address string) (hsha.Handler, error) {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, fmt.Sprintf("%s&pool_max_conns=%d", wire.PostgresURL(address), postgresPoolSize))
	if err != nil {
		return nil, err
	}
	const query = "SELECT value FROM items WHERE key = $1"
	// A new process takes milliseconds over its first query, which would outlast the warm-up.
	for range postgresPoolSize {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
		if _, err := conn.Exec(ctx, query, ""); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, _ *hsha.Conn, key, reply []byte) ([]byte, error) {
		var value string
		err := pool.QueryRow(ctx, query, string(key)).Scan(&value)
		return append(reply, value...), err
	}, nil
}

func viaHTTP(address string) (hsha.Handler, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: poolSize, DisableCompression: true}}
	site := "http://" + address
	return func(ctx context.Context, _ *hsha.Conn, key, reply []byte) ([]byte, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, site+string(key), nil)
		if err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		body := bytes.NewBuffer(reply)
		_, err = body.ReadFrom(response.Body)
		return body.Bytes(), errors.Join(err, response.Body.Close())
	}, nil
}
