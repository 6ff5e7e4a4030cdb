package transport

import (
	"github.com/hsha-go/hsha/internal/fault"
)

// A farewell is a connection's call of the user's OnFarewell.
type farewell conn

// Run ends the output even if the user's code does not return.
func (f *farewell) Run() {
	var last []byte
	returned := false
	defer func() {
		if f.session.Farewell(last); !returned {
			f.endpoint.env.OnPanic(fault.NewPanicError(recover()))
		}
	}()
	last, returned = f.endpoint.OnFarewell(&f.handle, f.session.Ending().Cause), true
}
