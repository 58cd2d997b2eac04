// Package openapi checks a real node's answers against docs/openapi.yaml. It is a
// separate module so that the product does not depend on the validator.
package openapi

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi/locknode"
	"github.com/tomcast/tomcast/internal/httpapi/messages"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	adminToken = "0123456789abcdef0123456789abcdef"
	readToken  = "tomcast-read-" + adminToken
	pageOrigin = "https://app.example"
)

func init() {
	openapi3filter.RegisterBodyDecoder("application/x-ndjson", newStreamDecoder(""))
	openapi3filter.RegisterBodyDecoder("text/event-stream", newStreamDecoder("data: "))
}

// newStreamDecoder decodes the lines that start with prefix as an array.
func newStreamDecoder(prefix string) openapi3filter.BodyDecoder {
	return func(body io.Reader, _ http.Header, _ *openapi3.SchemaRef, _ openapi3filter.EncodingFn) (any, error) {
		text, err := io.ReadAll(body)
		values := []any{}
		for line := range strings.Lines(string(text)) {
			encoded, hasPrefix := strings.CutPrefix(line, prefix)
			if err == nil && hasPrefix && line != "\n" {
				var value any
				err = json.Unmarshal([]byte(encoded), &value)
				values = append(values, value)
			}
		}
		return values, err
	}
}

// forbidUnlistedFields makes a field that the description lacks an error here, though clients must accept new ones.
func forbidUnlistedFields(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	schema := ref.Value
	if len(schema.Properties) > 0 && schema.AdditionalProperties.Has == nil {
		schema.AdditionalProperties.Has = new(false)
	}
	for _, property := range schema.Properties {
		forbidUnlistedFields(property)
	}
	for _, alternative := range schema.OneOf {
		forbidUnlistedFields(alternative)
	}
	forbidUnlistedFields(schema.Items)
}

type fixture struct {
	testutil.Checker
	url    string
	router routers.Router
	// uncalled has the ID of each operation that has not been checked yet.
	uncalled map[string]bool
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Checker: testutil.Checker{TB: t}, uncalled: map[string]bool{}}
	settings := server.Settings{
		Node: tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "127.0.0.1:0"}, Dir: t.TempDir()},
		Addr: "127.0.0.1:0", Origins: []string{pageOrigin}, Tokens: []string{adminToken, readToken},
	}
	service, err := server.Start(settings, zap.NewNop(), messages.App(locknode.App))
	f.RequireNoError(err)
	t.Cleanup(func() { f.AssertNoError(service.Close()) })
	f.RequireNoError(service.Node.WaitReady(f.WaitContext()))
	f.url = "http://" + service.Addr

	description, err := openapi3.NewLoader().LoadFromFile("../../docs/openapi.yaml")
	f.RequireNoError(err)
	description.Servers = nil
	f.router, err = legacy.NewRouter(description) // which validates the description
	f.RequireNoError(err)
	for _, path := range description.Paths.Map() {
		for _, operation := range path.Operations() {
			f.uncalled[operation.OperationID] = true
			for _, response := range operation.Responses.Map() {
				for _, content := range response.Value.Content {
					forbidUnlistedFields(content.Schema)
				}
			}
		}
	}
	return f
}

// checkCall validates the response and, unless status 400 is expected, the request.
func (f *fixture) checkCall(expectedStatus int, methodAndPath, body string, headers ...string) {
	f.Helper()
	method, path, _ := strings.Cut(methodAndPath, " ")
	request, err := http.NewRequestWithContext(f.WaitContext(), method, f.url+path, strings.NewReader(body))
	f.RequireNoError(err)
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Content-Type", "text/plain")
	if strings.HasPrefix(path, "/v1/locks") {
		request.Header.Set("Content-Type", "application/json")
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	route, pathParameters, err := f.router.FindRoute(request)
	f.RequireNoError(err)
	delete(f.uncalled, route.Operation.OperationID)
	for name := range request.URL.Query() {
		if route.Operation.Parameters.GetByInAndName("query", name) == nil {
			f.Errorf("%s: the description lacks the parameter %s", methodAndPath, name)
		}
	}
	options := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{Request: request, PathParams: pathParameters, Route: route, Options: options}
	err = openapi3filter.ValidateRequest(f.Context(), input)
	if (err != nil) != (expectedStatus == http.StatusBadRequest) {
		f.Errorf("%s: validating the request gives %v, and the expected status is %d", methodAndPath, err, expectedStatus)
	}

	response, err := http.DefaultTransport.RoundTrip(request)
	f.RequireNoError(err)
	defer response.Body.Close()
	f.AssertEqual("the status of "+methodAndPath, response.StatusCode, expectedStatus)
	err = openapi3filter.ValidateResponse(f.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: response.StatusCode, Header: response.Header, Body: response.Body, Options: options,
	})
	if err != nil {
		f.Errorf("%s: %v", methodAndPath, err)
	}
}

func TestDescription_MatchesEveryOperation(t *testing.T) {
	f := newFixture(t)
	keyHeaders := []string{"Idempotency-Key", "k", "Idempotency-Since", "0", "Idempotency-TTL", "1h"}
	f.checkCall(200, "POST /v1/messages?topic=a&topic=b", `{"n":1}`, keyHeaders...)
	f.checkCall(200, "POST /v1/messages?topic=a&topic=b", `{"n":1}`, keyHeaders...)
	f.checkCall(422, "POST /v1/messages", "other", keyHeaders...)
	f.checkCall(412, "POST /v1/messages?topic=a&if_last_index=0", "x")
	f.checkCall(400, "POST /v1/messages?topic=a%20b", "x")
	f.checkCall(401, "POST /v1/messages", "x", "Authorization", "")
	f.checkCall(403, "POST /v1/messages", "x", "Authorization", "Bearer "+readToken)
	f.checkCall(200, "POST /v1/batches?topic=a&if_last_index=1&encoding=base64", "/w==\nbnVsbA==")

	for _, query := range []string{
		"", "encoding=text&end=true&stale=true", "encoding=json&topic=a&topic=b", "last=1&follow=true&limit=1&heartbeat=true", "after=now", "since=2000-01-01T00:00:00Z",
	} {
		f.checkCall(200, "GET /v1/messages?"+query, "")
	}
	f.checkCall(200, "GET /v1/messages?limit=2&end=true", "", "Accept", "text/event-stream", "Last-Event-ID", "1")
	f.checkCall(400, "GET /v1/messages?after=soon", "")
	f.checkCall(409, "GET /v1/messages?group=0", "")

	f.checkCall(200, "GET /v1/topics?limit=1&prefix=&after=0&stale=false", "")
	f.checkCall(400, "GET /v1/topics?limit=1001", "")
	f.checkCall(200, "GET /v1/topics/a", "")
	f.checkCall(200, "DELETE /v1/topics/a", "")

	f.checkCall(200, "POST /v1/locks/acquire", `{"name":"job","id":"first","owner":"test","ttl":"1m"}`)
	f.checkCall(409, "POST /v1/locks/acquire", `{"name":"job","ttl":"1m"}`)
	f.checkCall(200, "GET /v1/locks?name=job", "")
	f.checkCall(200, "POST /v1/locks/renew", `{"name":"job","id":"first"}`)
	f.checkCall(200, "POST /v1/locks/release", `{"name":"job","id":"first"}`)
	f.checkCall(410, "POST /v1/locks/renew", `{"name":"job","id":"first"}`)

	for _, method := range []string{"POST", "DELETE"} {
		f.checkCall(200, method+" /v1/session", "", "Origin", pageOrigin, "Authorization", "Bearer "+readToken)
	}
	for _, path := range []string{"/v1/status", "/v1/backup?end=true", "/healthz", "/readyz", "/metrics?name[]=tomcast_topics"} {
		f.checkCall(200, "GET "+path, "")
	}
	f.checkCall(409, "DELETE /v1/members/1", "")
	f.checkCall(409, "POST /v1/recover?group=0", "")
	f.AssertEqual("the operations that were not called", f.uncalled, "map[]")
}
