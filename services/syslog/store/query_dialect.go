package store

// A queryDialect is what differs between the databases in a search.
type queryDialect interface {
	// like is the operator that matches a pattern whatever the letter case.
	like() string
	// position is the function that finds one text in another.
	position() string
}

func (sqlite) like() string     { return "LIKE" }
func (sqlite) position() string { return "instr" }

func (postgres) like() string     { return "ILIKE" }
func (postgres) position() string { return "strpos" }
