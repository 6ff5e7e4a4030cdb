package netcal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The oracles restate the protocol with encoding/json, regexp and math/big, and share no code with the package.

type verdict struct {
	Code   Code
	Result int64
}

// tooCostly matches what the oracles cannot do: exponents that math/big would expand, and encoding/json's depth limit.
var tooCostly = regexp.MustCompile(`[\d.][eE][-+]?\d{4}`)

func oracleCanJudge(text []byte) bool { return len(text) < 10000 && !tooCostly.Match(text) }

func wholeNumber(text string) *big.Int {
	if r, ok := new(big.Rat).SetString(text); ok && r.IsInt() {
		return r.Num()
	}
	return nil
}

func oracleArithmetic(x *big.Int, op string, y *big.Int) verdict {
	fits := func(n *big.Int) bool { return n.IsInt64() && n.Int64() >= math.MinInt32 && n.Int64() <= math.MaxInt32 }
	z := new(big.Int)
	apply := map[string]func(x, y *big.Int) *big.Int{"+": z.Add, "-": z.Sub, "*": z.Mul, "/": z.Quo, "%": z.Rem}[op]
	switch {
	case x == nil || y == nil:
		return verdict{Code: BadRequest}
	case apply == nil:
		return verdict{Code: IllegalOperation}
	case !fits(x) || !fits(y):
		return verdict{Code: Overflow}
	case op == "/" && y.Sign() == 0:
		return verdict{Code: DivZero}
	case op == "%" && y.Sign() == 0:
		return verdict{Code: ModZero}
	case !fits(apply(x, y)):
		return verdict{Code: Overflow}
	}
	return verdict{Result: z.Int64()}
}

var families = [][2]string{{"x", "y"}, {"left", "right"}, {"first", "second"}, {"datax", "datay"}}

// knownMembers is nil for anything but one JSON object in which no known key repeats.
func knownMembers(payload []byte) map[string]string {
	decoder := json.NewDecoder(bytes.NewReader(payload))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid(payload) {
		return nil
	}
	members := map[string]string{}
	for decoder.More() {
		token, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)
		key := strings.ToLower(strings.ReplaceAll(token.(string), "İ", "?")) // only ASCII letters fold
		if key == "oper" {
			key = "op"
		}
		if _, repeated := members[key]; repeated {
			return nil
		}
		if key == "op" || slices.ContainsFunc(families, func(f [2]string) bool { return slices.Contains(f[:], key) }) {
			members[key] = string(value)
		}
	}
	return members
}

func oracleJSON(payload []byte) verdict {
	members := knownMembers(payload)
	var op string
	if code := wholeNumber(members["op"]); code != nil {
		if code.IsUint64() && code.Uint64() < 128 {
			op = string(rune(code.Uint64()))
		}
	} else if members["op"] == "null" || json.Unmarshal([]byte(members["op"]), &op) != nil {
		return verdict{Code: BadRequest}
	}
	for _, family := range families {
		if x, ok := members[family[0]]; ok && len(members) == 3 {
			return oracleArithmetic(wholeNumber(x), op, wholeNumber(members[family[1]]))
		}
	}
	return verdict{Code: BadRequest}
}

var (
	leadingNumber = regexp.MustCompile(`^[ \t\r\n]*([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)`)
	operatorAndY  = regexp.MustCompile(`^[ \t\r\n]*([^ \t\r\n\d])` + leadingNumber.String()[1:] + `[ \t\r\n]*$`)
	danglingPoint = regexp.MustCompile(`^[ \t\r\n]*[-+]?\d+\.\D`)
)

func oracleText(text string) verdict {
	x := leadingNumber.FindStringSubmatch(text)
	if x == nil || danglingPoint.MatchString(text) {
		return verdict{Code: BadRequest}
	}
	rest := operatorAndY.FindStringSubmatch(text[len(x[0]):])
	if rest == nil {
		return verdict{Code: BadRequest}
	}
	return oracleArithmetic(wholeNumber(x[1]), rest[1], wholeNumber(rest[2]))
}

func checkJSONAgainstOracle(t *testing.T, payload []byte) Code {
	t.Helper()
	reply, code := AnswerJSON(nil, payload)
	var got verdict
	if err := json.Unmarshal(reply, &got); err != nil || got.Code != code {
		t.Fatalf("%q gave %s with code %d (%v)", payload, reply, code, err)
	}
	if !oracleCanJudge(payload) {
		return code
	}
	if want := oracleJSON(payload); got != want {
		t.Fatalf("%q gave %s, want %+v", payload, reply, want)
	}
	// A syntax fault and a field's fault share a code, so the cause is checked too.
	callsItBroken := regexpBrokenJSON.Match(reply)
	if isObject := json.Valid(payload) && bytes.TrimSpace(payload)[0] == '{'; callsItBroken == isObject {
		t.Fatalf("%q gave %s", payload, reply)
	}
	return code
}

var regexpBrokenJSON = regexp.MustCompile(`JSON|trailing junk|empty`)

func checkTextAgainstOracle(t *testing.T, text []byte) Code {
	t.Helper()
	result, o := parseText(text[skipSpace(text, 0):]).evaluate()
	got := verdict{Code: outcomes[o].code, Result: int64(result)}
	if oracleCanJudge(text) && got != oracleText(string(text)) {
		t.Fatalf("%q gave %+v, want %+v", text, got, oracleText(string(text)))
	}
	return got.Code
}

// A generator makes requests that are mostly good, and near the edges when they are not.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) space() string { return g.pick("", "", "", " ", "\t", "\r\n ") }

func (g generator) number() string {
	n := []int64{0, 1, 46341, 1 << 16, 1 << 31, 1 << 32, g.Int64N(1000), g.Int64N(1 << 31)}[g.IntN(8)] + g.Int64N(3) - 1
	if g.IntN(2) == 0 {
		n = -n
	}
	if g.IntN(4) > 0 {
		return fmt.Sprint(n)
	}
	return fmt.Sprint(n) + g.pick("", ".0", ".50", "00", ".000000000000000000001") +
		g.pick("", "e0", "E1", "e+2", "e-2", "e021", "e-400", "e400")
}

func (g generator) operator() string { return g.pick("+", "-", "*", "/", "%", "/", "%", "^", "÷") }

func (g generator) value(depth int) string {
	if depth == 0 || g.IntN(2) == 0 {
		return g.pick(g.number(), "true", "false", "null", `""`, `"a\"\\\n\u00e9]}"`, `"é"`)
	}
	return g.pick("[]", "{ }", "["+g.value(depth-1)+g.space()+","+g.value(depth-1)+"]",
		"{"+g.member("x", g.value(depth-1))+","+g.member("b", g.value(depth-1))+"}")
}

func (g generator) member(key, value string) string {
	key = g.pick(key, key, strings.ToUpper(key), fmt.Sprintf(`\u%04X%s`, key[0], key[1:]))
	return g.space() + `"` + key + `"` + g.space() + ":" + g.space() + value + g.space()
}

func (g generator) object() string {
	family, op := families[g.IntN(len(families))], g.operator()
	members := []string{
		g.member(family[0], g.number()),
		g.member(family[1], g.number()),
		g.member(g.pick("op", "oper"), g.pick(`"`+op+`"`, fmt.Sprint(op[0]), fmt.Sprintf("%d.0", op[0]))),
	}
	if g.IntN(8) == 0 {
		members = slices.Delete(members, 0, 1+g.IntN(2))
	}
	for g.IntN(3) == 0 {
		members = append(members, g.member(g.pick("id", "note", "xy", "opera", "op", "x", "second"), g.value(3)))
	}
	g.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return g.space() + "{" + strings.Join(members, ",") + "}" + g.space()
}

func (g generator) text() string {
	return g.space() + g.number() + g.space() + g.operator() + g.space() + g.number() + g.space()
}

// damage changes, drops or adds a byte in a third of the requests.
func (g generator) damage(request string) []byte {
	if g.IntN(3) > 0 {
		return []byte(request)
	}
	const noise = "{}[]\",:\\0-+.e \x00\xff"
	at, c := g.IntN(len(request)), g.IntN(len(noise))
	return []byte(request[:at] + noise[c:c+g.IntN(2)] + request[at+g.IntN(2):])
}

func TestParsersAgreeWithTheOracles(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(2, 7))}
	var jsonCodes, textCodes [BadRequest + 1]int
	for range 20000 {
		jsonCodes[checkJSONAgainstOracle(t, g.damage(g.object()))]++
		textCodes[checkTextAgainstOracle(t, g.damage(g.text()))]++
	}
	if slices.Min(jsonCodes[:]) < 20 || slices.Min(textCodes[:]) < 20 {
		t.Errorf("the generator hardly reaches some codes: JSON %v, text %v", jsonCodes, textCodes)
	}
}

func TestArithmeticAgreesWithBigIntegersAtTheEdges(t *testing.T) {
	var edges []int64
	for _, n := range []int64{1, 46340, 1 << 16, 1 << 30, 1 << 31, 1 << 32} {
		edges = append(edges, n-1, n, n+1, -n-1, -n, -n+1)
	}
	for _, op := range "+-*/%&" {
		for _, x := range edges {
			for _, y := range edges {
				checkTextAgainstOracle(t, fmt.Appendf(nil, "%d %c %d", x, op, y))
			}
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, e := range jsonExamples {
		f.Add([]byte(e.request))
	}
	f.Fuzz(func(t *testing.T, payload []byte) { checkJSONAgainstOracle(t, payload) })
}

func FuzzText(f *testing.F) {
	for _, e := range textExamples {
		f.Add([]byte(e.request))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkTextAgainstOracle(t, text) })
}
