// Package adminapi implements the routes of package tomcast/admin.
package adminapi

import (
	"net/http"
	"strconv"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/tomcast"
)

// maxBackups limits concurrent backups, each of which blocks compaction.
const maxBackups = 2

type routes struct{ node *tomcast.Node }

type okResponse struct {
	OK bool `json:"ok"`
}

// Middleware wraps a route in an access check.
type Middleware func(http.Handler) http.Handler

// Mount adds the routes that need authentication. [Probes.Mount] adds the others.
func Mount(mux *http.ServeMux, node *tomcast.Node, requireRead, requireAdmin Middleware) {
	s := routes{node}
	mount := func(pattern string, next http.Handler, parameters ...string) {
		mux.Handle(pattern, requireAdmin(handler.Accept(handler.Inputs{Parameters: parameters}, next)))
	}
	mux.Handle("GET /v1/status", requireRead(handler.Accept(handler.Inputs{}, handler.JSON(s.getStatus))))
	mount("DELETE /v1/members/{id}", handler.JSON(s.removeMember))
	mount("GET /v1/backup", handler.NewLimiter(maxBackups, "backups").Limit(handler.Func(s.streamBackup)), "end")
	mount("POST /v1/recover", handler.JSON(s.recoverGroup), "group")
}

func (s routes) getStatus(http.ResponseWriter, *http.Request) (tomcast.Status, error) {
	return s.node.Status(), nil
}

func (s routes) removeMember(_ http.ResponseWriter, r *http.Request) (okResponse, error) {
	id, err := strconv.ParseUint(r.PathValue("id"), 10, 32)
	if err != nil {
		return okResponse{}, httpapi.BadRequestf("the node ID is %q: expected a decimal number", r.PathValue("id"))
	}
	ctx, cancel := handler.WithNodeTimeout(r.Context(), s.node)
	defer cancel()
	return okResponse{true}, s.node.RemoveMember(ctx, clock.ProcessID(id))
}

// recoverGroup requires the group's ID, so that a repeated or misdirected request has no effect.
func (s routes) recoverGroup(_ http.ResponseWriter, r *http.Request) (okResponse, error) {
	group := s.node.Status().Group
	if r.URL.Query().Get("group") != group {
		return okResponse{}, httpapi.Errorf(http.StatusConflict, httpapi.GroupChanged, "to confirm, give the group's ID from the status: ?group=%s", group)
	}
	err := s.node.Recover()
	if err != nil {
		return okResponse{}, httpapi.Errorf(http.StatusConflict, httpapi.Refused, "%v", err)
	}
	return okResponse{true}, nil
}
