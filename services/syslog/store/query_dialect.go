package store

// A queryDialect is what differs between the databases in a search.
type queryDialect interface {
	// like is the operator that matches a pattern whatever the letter case.
	like() string
	// folded is a column as it is compared with a name in lower case, which costs less than a pattern.
	folded(column string) string
	// position is the function that finds one text in another.
	position() string
	// hasIndex is the statement that tells whether an index of the name given exists.
	hasIndex() string
	// rowKey is the type of a 64-bit primary key.
	rowKey() string
}

func (sqlite) like() string     { return "LIKE" }
func (sqlite) position() string { return "instr" }
func (sqlite) hasIndex() string { return "SELECT count(*) > 0 FROM sqlite_schema WHERE name = $1" }
func (sqlite) rowKey() string   { return "INTEGER" }

func (postgres) like() string     { return "ILIKE" }
func (postgres) position() string { return "strpos" }
func (postgres) hasIndex() string { return "SELECT to_regclass($1::text) IS NOT NULL" }
func (postgres) rowKey() string   { return "bigint" }

func (sqlite) folded(column string) string   { return column + " COLLATE NOCASE" }
func (postgres) folded(column string) string { return "lower(" + column + ` COLLATE "C")` }
