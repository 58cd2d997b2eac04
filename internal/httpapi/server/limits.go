package server

import (
	"net/http"

	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

const (
	maxAPIConnections     = 16384
	maxMetricsConnections = 512
	maxScrapes            = 8
	// maxReservedFiles is more than the node's files and peer connections ever need.
	maxReservedFiles = 1024

	// maxSmallBodyBytes limits the total size of the bodies in progress of up to
	// [handler.SmallBodyBytes]. One of up to tinyBodyBytes, such as a lease renewal,
	// is never refused: the limit on connections bounds those.
	maxSmallBodyBytes = 32 << 20
	tinyBodyBytes     = 4 << 10
)

// getConnectionLimits divides the file descriptors that storage and peers do not
// need. The metrics address has its own share, so that probes work under overload.
func getConnectionLimits(openFileLimit int64) (api, metrics int64) {
	available := openFileLimit - min(openFileLimit/2, maxReservedFiles)
	metrics = min(available/8, maxMetricsConnections)
	return min(available-metrics, maxAPIConnections), metrics
}

func limitSmallBodies(next http.Handler) http.Handler {
	limiter := handler.NewLimiter(maxSmallBodyBytes, "bytes of small request bodies")
	return handler.Func(func(w http.ResponseWriter, r *http.Request) error {
		size := min(r.ContentLength, handler.SmallBodyBytes)
		if size < 0 {
			size = handler.SmallBodyBytes
		}
		if size > tinyBodyBytes {
			err := limiter.TryAcquire(size)
			if err != nil {
				return err
			}
			defer limiter.Release(size)
		}
		next.ServeHTTP(w, r)
		return nil
	})
}
