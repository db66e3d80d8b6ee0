// Package inquestspectra writes the lines that each test reaches to a journal. It is compiled as a part of the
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

// Test is what is needed of a *testing.T.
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
	// hasSubtests tells that its own record has been closed, and hasFailedSubtest why it may fail.
	hasSubtests, hasFailedSubtest bool
}

var (
	// lines has the record of each site. A generated file fills it in.
	lines []string
	// reached has, for each site, the number of the last stretch of a test that ran it. That number is 0 between tests.
	reached          []uint32
	stretch, counter uint32

	lock    sync.Mutex
	open    []*running
	journal *os.File
)

// Hit records that a site has run.
func Hit(site int) {
	now := atomic.LoadUint32(&stretch)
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

// Begin starts the record of a test or a subtest, and gives the function that ends it. That has to be deferred.
func Begin(test Test, directory string) func() {
	if reflect.ValueOf(test).IsNil() || test.Name() == "" {
		// It is a helper that was given no test, or a mock of one.
		return func() {}
	}
	lock.Lock()
	defer lock.Unlock()
	current := &running{test: test, name: strings.TrimPrefix(directory+"."+test.Name(), ".")}
	if len(open) > 0 && open[len(open)-1].test == test {
		// It is a helper that was given the running test.
		return func() {}
	}
	crashed, _ := os.ReadFile(filepath.Join(os.Getenv("INQUEST_SPECTRA"), "crashed"))
	if strings.Contains("\n"+string(crashed)+"\n", "\n"+current.name+"\n") {
		test.SkipNow()
	}
	if len(open) > 0 {
		// A subtest has the lines that led to it too.
		outer := open[len(open)-1]
		current.sites = append(current.sites, outer.sites...)
		if !outer.hasSubtests {
			outer.hasSubtests = true
			write("end\tskipped")
		}
	}
	open = append(open, current)
	current.start()
	nextStretch()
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
	nextStretch()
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
		// The panic ends the process, and a record without an end has the other tests run again.
	case hasFailed:
		write("end\tfailed")
	case r.test.Skipped():
		write("end\tskipped")
	default:
		write("end\tpassed")
	}
}

func nextStretch() {
	counter++
	if len(open) == 0 {
		atomic.StoreUint32(&stretch, 0)
	} else {
		atomic.StoreUint32(&stretch, counter)
	}
}

// isPanicking tells whether a panic runs the deferred function that calls it.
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

// write has no buffer, so that a crash loses nothing.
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
