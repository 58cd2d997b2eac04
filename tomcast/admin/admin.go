// Package admin serves a node's readiness, status, membership and backup over
// HTTP, so that `tomcast status`, `member`, `backup` and `recover` can operate
// any service that embeds one.
//
//	GET    /healthz          200 while the node runs and its protocol loop responds
//	GET    /readyz           200 while it can send and read, as a member, a follower or a non-voter
//	GET    /v1/status        a [tomcast.Status]
//	DELETE /v1/members/{id}  removes a voter
//	GET    /v1/backup        everything that the node stores
//	POST   /v1/recover       makes this node the only voter; see [tomcast.Node.Recover]
package admin

import (
	"net/http"

	"github.com/tomcast/tomcast/internal/httpapi/adminapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/tomcast"
)

// Options configures a handler.
type Options struct {
	// Token is required of requests, as "Authorization: Bearer TOKEN". Serve over
	// TLS if they cross a network. Without a token, only connections from this
	// machine are accepted. Those include a reverse proxy's, so set it behind one.
	Token string
}

// Handler serves the routes that the package lists. /healthz and /readyz need no
// token, and no route is open to web pages. To mount it under a path, use
// [http.StripPrefix], and give the path to the commands: --server host:port/path.
func Handler(node *tomcast.Node, options Options) http.Handler {
	mux := http.NewServeMux()
	Mount(mux, node, options)
	return handler.WithJSONErrors(mux)
}

// Mount adds the routes of [Handler] to a mux that has others.
func Mount(mux *http.ServeMux, node *tomcast.Node, options Options) {
	adminapi.NewProbes(node).Mount(mux)
	requireToken := func(next http.Handler) http.Handler { return handler.RequireAuth(options.Token, next) }
	adminapi.Mount(mux, node, requireToken, requireToken)
}
