//go:build unix

package e2e

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
	"github.com/tomcast/tomcast/tomcast"
)

// generateMixedLines returns about 150 MiB in lines of every size from 0 bytes to
// the limit, with fewer lines at each larger size.
func generateMixedLines() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{0, tomcast.MaxPayload}
	for size := 1; size < tomcast.MaxPayload; size *= 2 {
		for range min(2000, max(1, 8<<20/size)) {
			sizes = append(sizes, size+random.IntN(size))
		}
	}
	random.Shuffle(len(sizes), func(i, j int) { sizes[i], sizes[j] = sizes[j], sizes[i] })
	letters := make([]byte, tomcast.MaxPayload)
	for i := range letters {
		letters[i] = 'a' + byte(random.IntN(26))
	}
	var text []byte
	for _, size := range sizes {
		text = append(append(text, letters[:size]...), '\n')
	}
	return text
}

// BenchmarkCommands times whole runs of send and tail, from a file and to one,
// against three durable nodes.
func BenchmarkCommands(b *testing.B) {
	for _, input := range []struct {
		name string
		text func() []byte
	}{{"million", func() []byte { return []byte(proccluster.NumberedLines(1, 1_000_000)) }}, {"mixed", generateMixedLines}} {
		b.Run(input.name+"/send", func(b *testing.B) {
			text := input.text()
			c := proccluster.New(b, "node").StartAll()
			testutil.RequireNoError(b, os.WriteFile(filepath.Join(c.Directory, "in"), text, 0o600))
			for b.Loop() {
				runRedirected(c, "send", "in", "out")
			}
			reportRates(b, text)
		})
		b.Run(input.name+"/tail", func(b *testing.B) {
			text := input.text()
			c := proccluster.New(b, "node").StartAll()
			testutil.RequireNoError(b, os.WriteFile(filepath.Join(c.Directory, "in"), text, 0o600))
			runRedirected(c, "send", "in", "out")
			for b.Loop() {
				runRedirected(c, "tail", "in", "out")
			}
			reportRates(b, text)
			if out, err := os.ReadFile(filepath.Join(c.Directory, "out")); err != nil || !bytes.Equal(out, text) {
				b.Fatalf("tail gave %d bytes that are not the %d sent: %v", len(out), len(text), err)
			}
		})
	}
}

func runRedirected(c *proccluster.Cluster, command, inputFile, outputFile string) {
	in, err := os.Open(filepath.Join(c.Directory, inputFile))
	testutil.RequireNoError(c, err)
	defer in.Close()
	out, err := os.Create(filepath.Join(c.Directory, outputFile))
	testutil.RequireNoError(c, err)
	defer out.Close()
	cmd := c.Command(command)
	cmd.Stdin = in
	cmd.Stdout = out
	cmd.Stderr = os.Stderr
	testutil.RequireNoError(c, cmd.Run())
}

func reportRates(b *testing.B, text []byte) {
	b.SetBytes(int64(len(text)))
	b.ReportMetric(float64(b.N*bytes.Count(text, []byte("\n")))/b.Elapsed().Seconds(), "lines/s")
}
