package workers

// Warn logs a mistake that closes nothing as it would one that does.
func (c *Conn) Warn(mistake error) { c.report(mistake, true) }
