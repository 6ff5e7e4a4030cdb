package store

import (
	"context"
	"database/sql"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// The table records_names tells a search where a host or an app occurs. Ordinary indexes on those columns would halve
// the rate of storing. Instead the ids are cut into spans of 64 blocks, and each span that is complete gets one row,
// which lists its names with the blocks that hold them. A span with no row is searched whole.
const (
	blockIDs = 512
	spanIDs  = 64 * blockIDs
)

// A blockSet has a bit for each block of a span.
type blockSet uint64

const allBlocks blockSet = math.MaxUint64

// tooLong stands in a list for every name of more than 255 bytes.
const tooLong = "\t"

// A nameList holds, for each name, a byte of length, the name, and its blockSet.
type nameList []byte

func listNames(blocks map[string]*blockSet) nameList {
	list := nameList{}
	for name, set := range blocks {
		list = binary.LittleEndian.AppendUint64(append(append(list, byte(len(name))), name...), uint64(*set))
	}
	return list
}

// noteNames adds the lines of names to the sets, as occurring in the block.
func noteNames(blocks map[string]*blockSet, names string, block int) {
	for name := range strings.SplitSeq(names, "\n") {
		set := blocks[name]
		if set == nil {
			set = new(blockSet)
			blocks[name] = set
		}
		*set |= 1 << block
	}
}

func (l nameList) blocksOf(names *record.Names) (set blockSet) {
	if names.IsZero() {
		return allBlocks
	}
	endings := names.Endings()
	endings[0], endings[tooLong[0]] = true, true // an empty name ends with its length
	for len(l) > 0 {
		end := 1 + int(l[0])
		if len(l) < end+8 {
			return allBlocks // some other program wrote this
		}
		if name := l[1:end]; endings[l[end-1]] && (names.Selects(name) || string(name) == tooLong) {
			set |= blockSet(binary.LittleEndian.Uint64(l[end:]))
		}
		l = l[end+8:]
	}
	return set
}

// candidates yields the parts of a range that may hold matches, in ranges of at most a page.
func (s *Store) candidates(ctx context.Context, f *filter, within idRange, backward bool) iter.Seq[idRange] {
	return func(yield func(idRange) bool) {
		if within.first > within.last {
			return
		}
		byName := (!f.hosts.IsZero() || !f.apps.IsZero()) && within.last-within.first > pageIDs && s.hasIndexes(ctx)
		first, last := within.first/spanIDs, within.last/spanIDs
		for step := range last - first + 1 {
			span, set := first+step, allBlocks
			if backward {
				span = last - step
			}
			if byName {
				set = s.blocksOf(ctx, span, f)
			}
			ranges := set.ranges(span, within)
			if backward {
				slices.Reverse(ranges)
			}
			for _, ids := range ranges {
				if !yield(ids) {
					return
				}
			}
		}
	}
}

// blocksOf has no error: a reader may lack the right to this table, and any other cause stops the search itself.
func (s *Store) blocksOf(ctx context.Context, span int64, f *filter) blockSet {
	column := func(name string, names *record.Names) string {
		if names.IsZero() {
			return "NULL"
		}
		return name
	}
	var hosts, apps sql.RawBytes // a copy of a long list would cost as much as reading it
	statement := "SELECT " + column("hosts", &f.hosts) + ", " + column("apps", &f.apps) +
		" FROM records_names WHERE span = $1"
	rows, err := s.db.QueryContext(ctx, statement, span)
	if err != nil {
		return allBlocks
	}
	defer func() { _ = rows.Close() }()
	if !rows.Next() || rows.Err() != nil || rows.Scan(&hosts, &apps) != nil {
		return allBlocks
	}
	return nameList(hosts).blocksOf(&f.hosts) & nameList(apps).blocksOf(&f.apps)
}

func blockRange(span int64, block int) idRange {
	first := span*spanIDs + int64(block)*blockIDs
	return idRange{first, first + blockIDs - 1}
}

// ranges joins neighbouring blocks into pages.
func (set blockSet) ranges(span int64, within idRange) (ranges []idRange) {
	for block := range 64 {
		ids := blockRange(span, block)
		ids = idRange{max(ids.first, within.first), min(ids.last, within.last)}
		switch last := len(ranges) - 1; {
		case set>>block&1 == 0 || ids.first > ids.last:
		case last >= 0 && ranges[last].last+1 == ids.first && ids.last-ranges[last].first < pageIDs:
			ranges[last].last = ids.last
		default:
			ranges = append(ranges, ids)
		}
	}
	return ranges
}
