package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/servers/wire"
)

// Each back end knows the value of every wire.Item.
var (
	redisBackend    = harness.Backend{Commands: redisCommands, Fill: fillRedis}
	postgresBackend = harness.Backend{Commands: postgresCommands, Account: "postgres", Fill: fillPostgres}
	// The cheapest HTTP server leaves the most of its core to the load.
	httpBackend = harness.Backend{Server: harness.Server{Dir: "servers/fasthttp"}}
)

func redisCommands(address netip.AddrPort) ([][]string, error) {
	return [][]string{
		{"redis-server", "--bind", address.Addr().String(), "--port", fmt.Sprint(address.Port()), "--save", ""},
	}, nil
}

func fillRedis(ctx context.Context, address string) error {
	items := map[string]string{}
	for i := range wire.Items {
		key, value := wire.Item(i)
		items[key] = value
	}
	client := redis.NewClient(&redis.Options{Addr: address})
	return errors.Join(client.MSet(ctx, items).Err(), client.Close())
}

func postgresCommands(address netip.AddrPort) ([][]string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is not installed (Debian package postgresql)")
	}
	bin := found[len(found)-1]
	return [][]string{
		strings.Fields(bin + "/initdb -D data -U bench -A trust -E UTF8 --no-locale --no-sync"),
		{bin + "/postgres", "-D", "data", "-F", "-k", "", "-h", address.Addr().String(), "-p", fmt.Sprint(address.Port())},
	}, nil
}

func fillPostgres(ctx context.Context, address string) error {
	conn, err := pgx.Connect(ctx, wire.PostgresURL(address))
	if err != nil {
		return err
	}
	var batch pgx.Batch
	for i := range wire.Items {
		key, value := wire.Item(i)
		batch.Queue("INSERT INTO items VALUES ($1, $2)", key, value)
	}
	batch.Queue("ANALYZE items")
	if _, err = conn.Exec(ctx, "CREATE TABLE IF NOT EXISTS items (key text PRIMARY KEY, value text)"); err == nil {
		err = conn.SendBatch(ctx, &batch).Close()
	}
	return errors.Join(err, conn.Close(ctx))
}
