package messages

import (
	"bufio"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/tomcast"
)

func (s *testServer) openEvents(query string, headers ...string) *bufio.Reader {
	s.Helper()
	response := s.request("GET", "/v1/messages?"+query, nil, append(headers, "Accept", eventStreamType)...)
	s.AssertEqual("the content type", response.Header.Get("Content-Type"), eventStreamType)
	return bufio.NewReader(response.Body)
}

// readEvent returns the lines up to the next empty one.
func (s *testServer) readEvent(events *bufio.Reader) string {
	s.Helper()
	var event strings.Builder
	for {
		line, err := events.ReadString('\n')
		s.RequireNoError(err)
		if line == "\n" {
			return event.String()
		}
		event.WriteString(line)
	}
}

func TestEvents_FollowAndResume(t *testing.T) {
	s := startDefaultNode(t)
	s.postTo("topic=a", "old")
	events := s.openEvents("topic=a&after=now&encoding=text")
	s.AssertEqual("the preamble", s.readEvent(events), "retry: 500\nid: 1\n")
	s.postTo("topic=b", "other")
	s.postTo("topic=a", "x\r\n\r\nid: 99\ndata: forged\n\n")
	event := s.readEvent(events)
	s.RequireContains(event, "id: 3\ndata: {\"index\":3,", `"text":"x\r\n\r\nid: 99\ndata: forged\n\n"}`)
	s.AssertEqual("the lines of the event", strings.Count(event, "\n"), 2)

	resumed := s.openEvents("topic=a&after=now&follow=false&end=true", "Last-Event-ID", "1")
	s.AssertEqual("the preamble on resuming", s.readEvent(resumed), "retry: 500\n")
	s.RequireContains(s.readEvent(resumed), "id: 3\n")
	s.AssertEqual("the last event", s.readEvent(resumed), "event: end\ndata: "+httpapi.EndLine)
	s.requireError(s.request("GET", "/v1/messages", nil, "Last-Event-ID", "x"), 400, httpapi.BadRequest)

	s.RequireNoError(s.service.Close())
	s.RequireContains(s.readEvent(events), "event: error\ndata: {\"error\":{\"code\":\"stopping\"")
}

func TestEvents_HeartbeatAdvancesTheResumeIndex(t *testing.T) {
	t.Parallel()
	s := startDefaultNode(t)
	events := s.openEvents("topic=a&heartbeat=true")
	s.readEvent(events)
	s.postTo("topic=b", "other")
	event := s.readEvent(events)
	for event == ":\n" {
		event = s.readEvent(events)
	}
	s.AssertEqual("the heartbeat", event, ":\nid: 1\n")
}

func TestStream_EncodesTextAndJSONOrFallsBackToBase64(t *testing.T) {
	s := startDefaultNode(t)
	largeText := strings.Repeat("é\x00\"世", streamBufferBytes/4)
	largeJSON := "[" + strings.Repeat("\"é\",\r\n", streamBufferBytes/4) + "1]"
	deepJSON := strings.Repeat("[", maxJSONDepth+1) + strings.Repeat("]", maxJSONDepth+1)
	cases := []struct {
		payload        string
		isText, isJSON bool
	}{
		{"", true, false}, {"\xff", false, false}, {largeText, true, false}, {largeJSON, true, true}, {deepJSON, true, false},
		{`1,"index":9`, true, false}, {"{\"a\":\n\"[\\\"\"}\n", true, true}, {"\"\xff\"", false, false},
	}
	for _, c := range cases {
		s.postMessages(c.payload)
	}
	for _, encoding := range []string{"text", "json"} {
		body := s.requireResponse(s.get(fmt.Sprintf("/v1/messages?follow=true&limit=%d&encoding=%s", len(cases), encoding)), 200)
		lines := strings.FieldsFunc(body, func(r rune) bool { return r == '\r' || r == '\n' })
		s.AssertEqual("the number of lines", len(lines), len(cases))
		for i, c := range cases {
			var line struct {
				Data *[]byte        `json:"data"`
				Text *string        `json:"text"`
				JSON jsontext.Value `json:"json"`
			}
			s.RequireNoError(json.Unmarshal([]byte(lines[i]), &line))
			var isCorrect bool
			switch {
			case encoding == "text" && c.isText:
				isCorrect = line.Text != nil && *line.Text == c.payload
			case encoding == "json" && c.isJSON:
				expected := jsontext.Value(c.payload)
				isCorrect = expected.Compact() == nil && line.JSON.Compact() == nil && string(expected) == string(line.JSON)
			default:
				isCorrect = line.Data != nil && string(*line.Data) == c.payload
			}
			if !isCorrect {
				t.Errorf("encoding=%s: payload %.40q became %.200s", encoding, c.payload, lines[i])
			}
		}
	}
	s.requireError(s.get("/v1/messages?encoding=hex"), 400, httpapi.BadRequest)
}

func TestSubscribers_AtTheirLimitLeaveRoomForReadsAndPosts(t *testing.T) {
	const subscriberCount = maxPlainReads + 44
	s := startSingleNode(t, tomcast.Config{}, func(host *server.Host) (*tomcast.Node, error) {
		host.MaxConnections = subscriberCount * 4 / 3
		return openPlainNode(host)
	})
	var responses []*http.Response
	for n := range subscriberCount {
		responses = append(responses, s.get(fmt.Sprintf("/v1/messages?follow=true&limit=1&encoding=text&topic=t%d", n%2)))
	}
	s.requireError(s.get("/v1/messages?follow=true"), 503, httpapi.Busy)
	s.requireMessages("")
	messages := []string{strings.Repeat("0", 3*smallBufferBytes), "1"}
	s.postTo("topic=t0", messages[0])
	s.postTo("topic=t1", messages[1])
	for n, response := range responses {
		s.requireResponse(response, 200, `"text":"`+messages[n%2]+`"`)
	}
}
