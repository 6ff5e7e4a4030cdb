package hsha

// Warn gives [Server.Logger] a warning about the connection, for a mistake that no handler can return as its error.
// It never blocks, and shares the rate limit of handlers' errors.
func (c *Conn) Warn(mistake error) { c.inner().Warn(mistake) }
