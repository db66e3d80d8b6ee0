// Package inquestspectra writes the lines that each test reaches to a journal. It is compiled as part of the
// project's module, and uses nothing newer than Go 1.16.
package inquestspectra

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
)

// Test is the subset of *testing.T that this package needs.
type Test interface {
	Name() string
	Failed() bool
	Skipped() bool
	SkipNow()
}

type running struct {
	test  Test
	name  string
	sites []int
	// hasSubtests means that the test's own record has been closed. hasFailedSubtest explains a failure of the test.
	hasSubtests, hasFailedSubtest bool
}

var (
	// lines has the journal record of each probe site. A generated file fills it in.
	lines []string
	// reached has, for each site, the last epoch in which it ran. A new epoch begins whenever a test or a subtest
	// starts or ends. Between tests, the epoch is 0.
	reached        []uint32
	epoch, counter uint32

	lock    sync.Mutex
	open    []*running
	journal *os.File
)

// Hit records that a site has run.
func Hit(site int) {
	now := atomic.LoadUint32(&epoch)
	if now == 0 || atomic.SwapUint32(&reached[site], now) == now {
		return
	}
	lock.Lock()
	defer lock.Unlock()
	if len(open) > 0 {
		innermost := open[len(open)-1]
		innermost.sites = append(innermost.sites, site)
		if !innermost.hasSubtests {
			write(lines[site])
		}
	}
}

// Begin starts the record of a test or a subtest, and returns the function that ends it. The caller must defer
// that function.
func Begin(test Test, directory string) func() {
	if reflect.ValueOf(test).IsNil() || test.Name() == "" {
		// The caller is a helper that was given no test, or a mock test.
		return func() {}
	}
	lock.Lock()
	defer lock.Unlock()
	current := &running{test: test, name: strings.TrimPrefix(directory+"."+test.Name(), ".")}
	if len(open) > 0 && open[len(open)-1].test == test {
		// The caller is a helper that was given the running test.
		return func() {}
	}
	crashed, _ := os.ReadFile(filepath.Join(os.Getenv("INQUEST_SPECTRA"), "crashed"))
	if strings.Contains("\n"+string(crashed)+"\n", "\n"+current.name+"\n") {
		test.SkipNow()
	}
	if len(open) > 0 {
		// A subtest also covers the lines that led to it.
		outer := open[len(open)-1]
		current.sites = append(current.sites, outer.sites...)
		if !outer.hasSubtests {
			outer.hasSubtests = true
			write("end\tskipped")
		}
	}
	open = append(open, current)
	current.start()
	nextEpoch()
	return current.end
}

func (r *running) start() {
	write("start\t" + r.name)
	for _, site := range r.sites {
		write(lines[site])
	}
}

func (r *running) end() {
	hasPanicked := isPanicking()
	lock.Lock()
	defer lock.Unlock()
	if len(open) == 0 || open[len(open)-1] != r {
		return
	}
	open = open[:len(open)-1]
	nextEpoch()
	hasFailed := hasPanicked || r.test.Failed()
	if hasFailed && len(open) > 0 {
		open[len(open)-1].hasFailedSubtest = true
	}
	// A test with subtests counts only if it has failed by itself.
	if r.hasSubtests {
		if !hasPanicked && (!hasFailed || r.hasFailedSubtest) {
			return
		}
		r.start()
	}
	switch {
	case hasPanicked:
		// The panic ends the process. A record without an end makes the collector run the remaining tests.
	case hasFailed:
		write("end\tfailed")
	case r.test.Skipped():
		write("end\tskipped")
	default:
		write("end\tpassed")
	}
}

func nextEpoch() {
	counter++
	if len(open) == 0 {
		atomic.StoreUint32(&epoch, 0)
	} else {
		atomic.StoreUint32(&epoch, counter)
	}
}

// isPanicking reports whether the deferred function that calls it is being run by a panic.
func isPanicking() bool {
	callers := make([]uintptr, 8)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if frame.Function == "runtime.gopanic" {
			return true
		}
	}
	return false
}

// write is unbuffered, so that a crash loses nothing.
func write(record string) {
	if journal == nil {
		var err error
		if journal, err = os.CreateTemp(os.Getenv("INQUEST_SPECTRA"), "journal-go-"); err != nil {
			panic(err)
		}
	}
	if _, err := journal.WriteString(record + "\n"); err != nil {
		panic(err)
	}
}
