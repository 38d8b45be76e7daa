package faults_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/hack/programs"
)

// tallyVariable names the file in which a shard leaves its tally.
const tallyVariable = "NODEGATE_FAULT_TALLY"

// tally counts faults by kind, runs by scenario and end, and the failures that a person answered by reason.
type tally struct{ Faults, Runs, Failures map[string]int }

func newTally() tally {
	return tally{Faults: map[string]int{}, Runs: map[string]int{}, Failures: map[string]int{}}
}

func (t tally) add(other tally) {
	sum := func(into, from map[string]int) {
		for name, count := range from {
			into[name] += count
		}
	}
	sum(t.Faults, other.Faults)
	sum(t.Runs, other.Runs)
	sum(t.Failures, other.Failures)
}

func (t tally) print() {
	table := func(title string, counts map[string]int) {
		total := 0
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			GinkgoWriter.Printf("%6d %s\n", counts[name], name)
			total += counts[name]
		}
		GinkgoWriter.Printf("%6d %s in all\n\n", total, title)
	}
	table("faults", t.Faults)
	table("runs", t.Runs)
	table("answered failures", t.Failures)
}

// report also hands the tally to the process that started this shard, if one did.
func (t tally) report() {
	t.print()
	if path := os.Getenv(tallyVariable); path != "" {
		encoded, err := json.Marshal(t)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(path, encoded, 0o600)).To(Succeed())
	}
}

// runShards shares the faults among copies of this process. A run mostly waits, so there can be more of them than cores.
func runShards(ctx context.Context) tally {
	root, err := programs.Root()
	Expect(err).NotTo(HaveOccurred())
	dir := filepath.Join(root, ".work", "faults")
	Expect(os.MkdirAll(dir, 0o700)).To(Succeed())
	tallies, failures := make([]tally, shards), make([]error, shards)
	var running sync.WaitGroup
	for i := range shards {
		s := shard{seed: seed*1000 + i, faults: (wanted + i) / shards}
		s.files = filepath.Join(dir, fmt.Sprint("seed-", s.seed))
		GinkgoWriter.Printf("%d faults with seed %d: %s.log\n", s.faults, s.seed, s.files)
		running.Go(func() {
			if tallies[i], failures[i] = s.run(ctx); failures[i] != nil {
				failures[i] = fmt.Errorf("%w: see %s.log, and repeat with: make faults FAULTS=%d SEED=%d SHARDS=1", failures[i], s.files, s.faults, s.seed)
				GinkgoWriter.Println(failures[i])
			}
		})
	}
	running.Wait()
	Expect(errors.Join(failures...)).To(Succeed())
	total := newTally()
	for _, t := range tallies {
		total.add(t)
	}
	return total
}

// shard is one process's share of the faults. Its files differ only in their extensions.
type shard struct {
	seed, faults int
	files        string
}

func (s shard) run(ctx context.Context) (tally, error) {
	log, err := os.Create(s.files + ".log")
	if err != nil {
		return tally{}, err
	}
	defer log.Close()
	suite, _ := GinkgoConfiguration()
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestFaults$", "-ginkgo.label-filter=random", "-ginkgo.v", "-ginkgo.no-color", "-ginkgo.timeout="+suite.Timeout.String())
	cmd.Env = append(os.Environ(), "NODEGATE_FAULT_SHARDS=1",
		fmt.Sprint("NODEGATE_FAULTS=", s.faults), fmt.Sprint("NODEGATE_FAULT_SEED=", s.seed), tallyVariable+"="+s.files+".json")
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		return tally{}, err
	}
	encoded, err := os.ReadFile(s.files + ".json")
	if err != nil {
		return tally{}, err
	}
	var t tally
	err = json.Unmarshal(encoded, &t)
	return t, err
}
