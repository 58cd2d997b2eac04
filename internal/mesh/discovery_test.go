package mesh

import (
	"testing"
	"time"
)

// When two nodes join each other at once, both report incarnation 1 of the moved
// node, which memberlist ignores as outdated.
func TestDiscovery_NewNodeFindsMovedNode(t *testing.T) {
	for range 10 { // the joins are not always concurrent
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			w.SetDelay(5 * time.Millisecond)
			unmoved, moved := w.startNode(1), w.startNode(2, 1)
			waitForFullMesh(unmoved, moved)
			time.Sleep(time.Second)
			_ = moved.Close()
			cfg := w.newConfig(2, 1)
			cfg.Listen = "elsewhere:1"
			moved = startNode(t, cfg)
			waitForFullMesh(unmoved, moved)
			time.Sleep(time.Second)
			waitForFullMesh(unmoved, moved, w.startNode(3, 1))
		})
	}
}
