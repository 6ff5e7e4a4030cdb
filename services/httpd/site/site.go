// Package site is what "hshaserver http" serves: NetCal at /calc, and the files of one folder.
// It is an ordinary [http.Handler], and any goroutine may use it.
package site

import (
	"fmt"
	"net/http"
	"os"
)

// New returns the site. Paths other than /calc name files under root, or get 404 if root is empty.
func New(root string) (http.Handler, error) {
	others := http.NotFoundHandler()
	if root != "" {
		opened, err := os.OpenRoot(root)
		if err != nil {
			return nil, fmt.Errorf("the folder to serve: %w", err)
		}
		_ = opened.Close()
		others = folder{root}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/calc" {
			calculate(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	}), nil
}

func refuseMethod(w http.ResponseWriter, allowed string) {
	w.Header().Set("Allow", allowed)
	http.Error(w, "405 method not allowed", http.StatusMethodNotAllowed)
}
