package httpd

import (
	"crypto/tls"
	"fmt"
	"sync"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/internal/crowd"
)

func TestSlowPeersFinishAndStalledOnesStopNobody(t *testing.T) {
	authority := certstest.NewAuthority(t, "authority")
	serverTLS := &tls.Config{Certificates: []tls.Certificate{authority.Issue(t, "server").Certificate}}
	var rows sync.WaitGroup
	defer rows.Wait()
	for _, secure := range []bool{false, true} {
		for _, row := range crowd.SmallRows {
			if !row.Suits(secure, true) {
				continue
			}
			rows.Go(func() {
				t.Run(fmt.Sprintf("%s, TLS %v", row.Name, secure), func(t *testing.T) {
					var server *hsha.Server
					target := crowd.Target{HTTP: true}
					target.Address = serve(t, crowd.HTTPHandler, func(s *hsha.Server) {
						if server, s.Limits = s, row.Limits(); secure {
							s.TLS, target.TLS = serverTLS, &tls.Config{ServerName: "localhost", RootCAs: authority.Pool()}
						}
					})
					row.Play(t, target, server)
				})
			})
		}
	}
}
