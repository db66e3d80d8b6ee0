// Package inquestprobe records what instrumented code does, and runs generated tests on request.
//
// A request is a line on descriptor 3 with space-separated fields: the test's number, whether to record comparisons,
// the timeout and the wait for remaining goroutines in milliseconds, and each of the test's literals in hexadecimal.
// The response is a line of JSON. The package uses nothing newer than Go 1.14, since it is compiled as part of the
// project's module.
package inquestprobe

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io/ioutil"
	"math"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	maxSites      = 1 << 20
	maxPairs      = 600
	maxPairsASite = 4
	maxTextBytes  = 200
	// Infinite recursion would otherwise take seconds to fill a gigabyte of stack.
	maxStackBytes = 32 << 20
)

var (
	counts       [maxSites]uint8
	touched      [maxSites]uint32
	touchedCount uint32

	// IsRecording reports whether the operands of comparisons are recorded.
	IsRecording bool
	pairs       []string
	pairsLock   sync.Mutex

	tests    = map[string]func(*testing.T){}
	literals []string
)

// Hit records that a site has run.
func Hit(site uint32) {
	count := counts[site]
	if count == 0 {
		touched[(atomic.AddUint32(&touchedCount, 1)-1)%maxSites] = site
	}
	if count < math.MaxUint8 {
		counts[site] = count + 1
	}
}

// Compare records a hit of site, site+1 or site+2 if the left operand is less, equal or greater. It always returns
// true, so that it can be joined to the real comparison with &&.
func Compare(site uint32, left, right interface{}) bool {
	a, b := operandOf(left), operandOf(right)
	if !a.isPlain || !b.isPlain || a.isText != b.isText {
		return true
	}
	outcome := site + 2
	if a.number == b.number && a.text == b.text {
		outcome = site + 1
	} else if a.number < b.number || a.isText {
		outcome = site
	}
	Hit(outcome)
	if IsRecording && counts[outcome] <= maxPairsASite {
		pairsLock.Lock()
		if len(pairs) < maxPairs {
			pairs = append(pairs, fmt.Sprintf("[%d,%s,%s]", site, a.json(), b.json()))
		}
		pairsLock.Unlock()
	}
	return true
}

type operand struct {
	isPlain, isText bool
	number          float64
	text            string
}

func operandOf(given interface{}) operand {
	switch value := reflect.ValueOf(given); value.Kind() {
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return operand{isPlain: true, number: float64(value.Int())}
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return operand{isPlain: true, number: float64(value.Uint())}
	case reflect.Float32, reflect.Float64:
		return operand{isPlain: math.Abs(value.Float()) <= math.MaxFloat64, number: value.Float()}
	case reflect.String:
		return operand{isPlain: value.Len() <= maxTextBytes, isText: true, text: value.String()}
	}
	return operand{}
}

func (o operand) json() string {
	if o.isText {
		return quote(o.text)
	}
	return strconv.FormatFloat(o.number, 'g', -1, 64)
}

// quote writes a JSON string. Importing encoding/json would slow down every link.
func quote(text string) string {
	var out strings.Builder
	out.WriteByte('"')
	for _, letter := range text {
		if letter < ' ' || letter == '"' || letter == '\\' {
			fmt.Fprintf(&out, "\\u%04x", letter)
		} else {
			out.WriteRune(letter)
		}
	}
	out.WriteByte('"')
	return out.String()
}

// Text returns one of the running test's literals.
func Text(position int) string {
	return literals[position]
}

// Int returns one of the running test's literals.
func Int(position int) int {
	number, _ := strconv.ParseInt(literals[position], 0, 64)
	return int(number)
}

// Float returns one of the running test's literals.
func Float(position int) float64 {
	number, _ := strconv.ParseFloat(literals[position], 64)
	return number
}

// Register adds a test under its number.
func Register(number string, test func(*testing.T)) {
	tests[number] = test
}

// Serve answers requests until their channel closes, and then ends the program.
func Serve() {
	debug.SetMaxStack(maxStackBytes)
	runtime.GOMAXPROCS(1)
	matchAll := func(string, string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{{Name: "TestAgent", F: answerAll}}, nil, nil)
}

// answerAll responds to each request. An empty request only checks that the program has started.
func answerAll(t *testing.T) {
	channel := os.NewFile(3, "channel")
	requests := bufio.NewReader(channel)
	for {
		line, err := requests.ReadString('\n')
		if err != nil {
			return
		}
		answer := []byte("{}\n")
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), " "); len(fields) > 1 {
			answer = run(t, fields)
		}
		if _, err := channel.Write(answer); err != nil {
			return
		}
	}
}

func run(t *testing.T, fields []string) []byte {
	IsRecording, pairs, literals = fields[1] == "true", nil, nil
	for _, field := range fields[4:] {
		literal, _ := hex.DecodeString(field)
		literals = append(literals, string(literal))
	}
	takeHits(nil)
	end, text, before := "passed", "", runtime.NumGoroutine()
	hasPassed := t.Run("generated", func(t *testing.T) {
		defer func() {
			if value := recover(); value != nil {
				end, text = "failed", fmt.Sprintf("panic: %v\n\n%s", value, debug.Stack())
			}
		}()
		tests[fields[0]](t)
	})
	if !hasPassed && text == "" {
		end, text = "failed", "the test's own check fails"
	}
	if lingering, _ := strconv.Atoi(fields[3]); end == "passed" && !settle(before, time.Duration(lingering)*time.Millisecond) {
		end = "timed_out"
	}
	pairsLock.Lock()
	defer pairsLock.Unlock()
	start := fmt.Sprintf(`{"end":%q,"text":%s,"comparisons":[%s],"hits":[`, end, quote(text), strings.Join(pairs, ","))
	return append(takeHits([]byte(start)), "]}\n"...)
}

// settle waits for a test's remaining goroutines, since they may still panic. It reports whether all of them have ended
// or are blocked on something other than a timer.
func settle(before int, limit time.Duration) bool {
	runtime.Gosched()
	for end := time.Now().Add(limit); runtime.NumGoroutine() > before; time.Sleep(200 * time.Microsecond) {
		if time.Now().After(end) {
			stacks := make([]byte, 1<<20)
			all := string(stacks[:runtime.Stack(stacks, true)])
			isBusy := strings.Contains(all, " [sleep") || strings.Contains(all, " [runnable")
			return !isBusy && (limit < time.Second || !waitsForTimer(all))
		}
	}
	return true
}

// waitsForTimer reports whether a goroutine outside the standard library waits for a channel that time alone can make
// ready. A stack does not name the channel, so this reads the source of the receive or of the select's cases. That is
// slow, so only the long runs that decide a verdict call it.
func waitsForTimer(stacks string) bool {
	// The file and line at which a goroutine waits for a channel.
	channelWait := regexp.MustCompile(`(?m)^goroutine \d+ \[(?:select|chan receive)[^\n]*\n[^\n]*\n\t([^\n]+):(\d+)`)
	// A channel that a timer, a ticker or a context's deadline can make ready.
	timerChannel := regexp.MustCompile(`(?i:time|tick|deadline)|\.C\b|\.Done\(\)`)
	// The library's root is the directory above the package `testing`.
	address := reflect.ValueOf(testing.Main).Pointer()
	file, _ := runtime.FuncForPC(address).FileLine(address)
	library := strings.TrimSuffix(file, "testing/testing.go")
	for _, wait := range channelWait.FindAllStringSubmatch(stacks, -1) {
		if library != "" && strings.HasPrefix(wait[1], library) {
			continue
		}
		source, err := ioutil.ReadFile(wait[1])
		lines := strings.Split(string(source), "\n")
		number, _ := strconv.Atoi(wait[2])
		if err != nil || number < 1 || number > len(lines) || timerChannel.MatchString(receives(lines[number-1:])) {
			return true
		}
	}
	return false
}

// receives returns the first line, together with the cases of the select statement that it may open.
func receives(lines []string) string {
	text := lines[0]
	code := strings.TrimLeft(text, " \t")
	if !strings.HasPrefix(code, "select") {
		return text
	}
	end := text[:len(text)-len(code)] + "}"
	for _, line := range lines[1:] {
		if strings.HasPrefix(line, end) {
			break
		}
		if strings.HasPrefix(strings.TrimSpace(line), "case ") {
			text += line
		}
	}
	return text
}

// takeHits appends each site that has run with its count, and resets the counts.
func takeHits(out []byte) []byte {
	for position := range touched[:atomic.SwapUint32(&touchedCount, 0)%maxSites] {
		site := touched[position]
		if position > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendUint(append(out, '['), uint64(site), 10)
		out = append(strconv.AppendUint(append(out, ','), uint64(counts[site]), 10), ']')
		counts[site] = 0
	}
	return out
}
