package live

import (
	"bytes"
	"embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/httpapi/bankapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/lab/web"
	"github.com/tomcast/tomcast/internal/localweb"
)

//go:embed static
var static embed.FS

const (
	maxStreams      = 32
	maxRequests     = 256
	maxRequestBytes = 4 << 10
	// keepAliveInterval is the longest idle time of a stream. The page takes a longer one for a hung server.
	keepAliveInterval = time.Second
)

type commandRequest struct {
	Site    clock.ProcessID `json:"site"`
	Command bank.Command    `json:"command"`
}

type faultRequest struct {
	Site  clock.ProcessID `json:"site"`
	Fault Fault           `json:"fault"`
}

type raceRequest struct {
	Ordered bool `json:"ordered"`
}

// reply is the body of every response to a POST.
type reply struct {
	// Message is for the user. Refused means that the bank changed nothing.
	Message string `json:"message,omitempty"`
	Refused bool   `json:"refused,omitzero"`
	// Number is a command's [Delivery.Number].
	Number uint64 `json:"number,omitzero"`
}

// NewHandler serves the page, its stream of states, and its controls.
func NewHandler(s *Session) http.Handler {
	files, _ := fs.Sub(static, "static") // fails only on a malformed name
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	for _, name := range []string{"style.css", "dom.js", "icon.svg"} {
		mux.Handle("GET /"+name, http.FileServerFS(web.Files()))
	}
	mux.Handle("GET /api/events", handler.NewLimiter(maxStreams, "streams").Limit(http.HandlerFunc(s.streamStates)))
	requests := handler.NewLimiter(maxRequests, "requests")
	for path, route := range map[string]http.Handler{
		"commands": newRoute(s.handleCommand),
		"faults":   newControlRoute(func(request faultRequest) error { return s.SetFault(request.Site, request.Fault) }),
		"race":     newControlRoute(func(request raceRequest) error { return s.RunRace(request.Ordered) }),
		"ordering": newControlRoute(func(struct{}) error { return s.EnableOrdering() }),
		"reset":    newControlRoute(func(struct{}) error { return s.Reset() }),
	} {
		mux.Handle("POST /api/"+path, requests.Limit(route))
	}
	return localweb.Protect(mux)
}

func (s *Session) handleCommand(r *http.Request, request commandRequest) (reply, error) {
	result, err := s.Submit(r.Context(), request.Site, request.Command)
	if err != nil {
		return reply{}, err
	}
	if result.Refused != "" {
		return reply{Message: "Refused: " + result.Reason + ".", Refused: true, Number: result.Index}, nil
	}
	return reply{Message: bankapi.FormatResult(request.Command, result), Number: result.Index}, nil
}

func newControlRoute[Request any](control func(Request) error) http.Handler {
	return newRoute(func(_ *http.Request, request Request) (reply, error) { return reply{}, control(request) })
}

func newRoute[Request any](handle func(*http.Request, Request) (reply, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var response reply
		request, err := readRequest[Request](w, r)
		if err == nil {
			response, err = handle(r, request)
		}
		if err != nil {
			response.Message = err.Error()
		}
		handler.ExtendWriteDeadline(w) // a race may outlast the server's deadline
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(getStatusCode(err))
		_ = json.MarshalWrite(w, response) // fails only if the client has disconnected
	})
}

func readRequest[Request any](w http.ResponseWriter, r *http.Request) (request Request, err error) {
	err = json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxRequestBytes), &request, json.RejectUnknownMembers(true))
	if err == nil {
		return request, nil
	}
	// The cause of a malformed amount says how to write one.
	semanticError, ok := errors.AsType[*json.SemanticError](err)
	if ok && semanticError.Err != nil {
		err = semanticError.Err
	}
	return request, fmt.Errorf("%w: %w", ErrInvalid, err)
}

func getStatusCode(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, ErrUnavailable):
		return http.StatusConflict
	case errors.Is(err, ErrOutcomeUnknown):
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}

// streamStates sends the whole state as a server-sent event at each change. Nothing is
// queued for a slow page: it gets the latest state when it next reads.
func (s *Session) streamStates(w http.ResponseWriter, r *http.Request) {
	handler.SetStreamHeaders(w, "text/event-stream")
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Time{}) // the server's would end the stream
	var sent []byte
	var sentAt time.Time
	for {
		state, changed := s.GetState()
		encoded, err := json.Marshal(state, json.Deterministic(true))
		if err != nil {
			return
		}
		if !bytes.Equal(encoded, sent) || time.Since(sentAt) >= keepAliveInterval {
			sent = encoded
			sentAt = time.Now()
			handler.ExtendWriteDeadline(w)
			_, err = fmt.Fprintf(w, "data: %s\n\n", encoded)
			if err != nil || controller.Flush() != nil {
				return
			}
			sleep(r.Context(), minUpdateInterval)
		}
		select {
		case <-changed:
		case <-time.After(keepAliveInterval):
		case <-r.Context().Done():
			return
		}
	}
}
