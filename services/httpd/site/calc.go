package site

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/hsha-go/hsha/netcal"
)

// maxRequest is far above any real request. The body is held whole, outside the server's own memory limit.
const maxRequest = 64 << 10

// usualReply is room for any reply of NetCal's.
const usualReply = 128

func calculate(w http.ResponseWriter, r *http.Request) {
	var reply []byte
	var status int
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		reply, status = answerQuery(r.URL.RawQuery)
	case http.MethodPost:
		reply, status = answerBody(w, r)
	default:
		refuseMethod(w, "GET, HEAD, POST")
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(reply, '\n'))
}

func answerQuery(raw string) (reply []byte, status int) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return badRequest("malformed query; write % as %25"), http.StatusBadRequest
	}
	if len(query["x"]) > 1 || len(query["y"]) > 1 || len(query["op"])+len(query["oper"]) > 1 {
		return badRequest("repeated parameter"), http.StatusBadRequest
	}
	operator := query.Get("op") + query.Get("oper")
	return withStatus(netcal.AnswerQuery(make([]byte, 0, usualReply), query.Get("x"), operator, query.Get("y")))
}

func answerBody(w http.ResponseWriter, r *http.Request) (reply []byte, status int) {
	payload, err := readBody(w, r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return badRequest("body too large"), http.StatusRequestEntityTooLarge
	}
	if err != nil {
		return badRequest("incomplete body"), http.StatusBadRequest
	}
	return withStatus(netcal.AnswerJSON(make([]byte, 0, usualReply), payload))
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > maxRequest {
		return nil, &http.MaxBytesError{Limit: maxRequest} // Reading would invite the body with a 100 Continue.
	}
	return io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
}

// badRequest is NetCal's reply to a fault that only HTTP can have.
func badRequest(cause string) []byte {
	return fmt.Appendf(nil, `{"code":%d,"desc":"bad request: %s","result":0}`, netcal.BadRequest, cause)
}

func withStatus(reply []byte, code netcal.Code) ([]byte, int) {
	switch code {
	case netcal.Success:
		return reply, http.StatusOK
	case netcal.BadRequest:
		return reply, http.StatusBadRequest
	default:
		return reply, http.StatusUnprocessableEntity // It was understood, and has no answer.
	}
}
