package replicatest_test

import (
	"testing"

	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/replica/replicatest"
	"github.com/tomcast/tomcast/tomcast"
)

type Counter struct{ Total int }

func (c *Counter) Apply(amount int) int {
	c.Total += amount
	return c.Total
}

type CounterReplica = replica.Replica[Counter, int, int]

func openCounter(config tomcast.Config) (*CounterReplica, error) {
	return replica.Open(config, new(Counter))
}

func TestCounter_SurvivesWipe(t *testing.T) {
	replicatest.Run(t, openCounter, func(t *testing.T, cluster *replicatest.Cluster[*CounterReplica]) {
		_, err := cluster.Replica(1).Submit(cluster.Context(), 2)
		if err != nil {
			t.Fatal(err)
		}
		cluster.Wipe(1)
		total, err := cluster.Replica(1).Submit(cluster.Context(), 3)
		if total != 5 || err != nil {
			t.Fatalf("got %d and %v, expected 5", total, err)
		}
	})
}

// The function in this example is the body of a test.
func ExampleRun() {
	_ = func(t *testing.T) {
		replicatest.Run(t, openCounter, func(t *testing.T, cluster *replicatest.Cluster[*CounterReplica]) {
			cluster.Partition(3)
			total, err := cluster.Replica(1).Submit(cluster.Context(), 2) // nodes 1 and 2 are a majority
			if total != 2 || err != nil {
				t.Fatalf("got %d and %v, expected 2", total, err)
			}
		})
	}
}
