package messages

import (
	"context"
	"net/http"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/tomcast"
)

const maxTopicsPerPage = 1000

func (l replicatedLog) listTopics(_ http.ResponseWriter, r *http.Request) (httpapi.TopicPage, error) {
	query := handler.ParseQuery(r)
	limit := query.Uint("limit", maxTopicsPerPage)
	if query.Err == nil && (limit == 0 || limit > maxTopicsPerPage) {
		return httpapi.TopicPage{}, httpapi.BadRequestf("parameter limit is %d: expected 1 to %d", limit, maxTopicsPerPage)
	}
	err := l.beginRead(r, query)
	if err != nil {
		return httpapi.TopicPage{}, err
	}
	return l.state.ListTopics(query.Get("prefix"), query.Get("after"), int(limit)), nil
}

func (l replicatedLog) getTopic(_ http.ResponseWriter, r *http.Request) (httpapi.Topic, error) {
	name, err := parseTopicPath(r)
	if err == nil {
		err = l.beginRead(r, handler.ParseQuery(r))
	}
	if err != nil {
		return httpapi.Topic{}, err
	}
	return httpapi.Topic{Name: name, LastIndex: l.state.GetLastIndex(name)}, nil
}

func (l replicatedLog) beginRead(r *http.Request, query *handler.Query) error {
	stale := query.Bool("stale")
	if query.Err != nil {
		return query.Err
	}
	_, err := l.waitUntilReadable(r.Context(), stale)
	return err
}

func (l replicatedLog) forgetTopic(w http.ResponseWriter, r *http.Request) (httpapi.Receipt, error) {
	name, err := parseTopicPath(r)
	if err != nil {
		return httpapi.Receipt{}, err
	}
	receipt, err := handler.SendOnce(w, r, l.node, func(ctx context.Context, key tomcast.Key) (tomcast.Receipt, error) {
		return l.node.MulticastBatch(ctx, key, logstate.FrameForget(name))
	})
	return httpapi.Receipt{Index: receipt.Index, Timestamp: receipt.Timestamp}, err
}

func parseTopicPath(r *http.Request) (string, error) {
	name := r.PathValue("name")
	err := httpapi.ValidateTopic(name)
	if err != nil {
		return "", httpapi.BadRequestf("%v", err)
	}
	return name, nil
}

// parsePost reads the parameters that messages and batches share.
func parsePost(r *http.Request) (post logstate.Post, isBase64 bool, err error) {
	if r.URL.RawQuery == "" {
		return post, false, nil
	}
	query := handler.ParseQuery(r)
	post.Topics = query.Topics(httpapi.MaxTopicsPerMessage)
	post.HasCondition = query.Has("if_last_index")
	post.IfLastIndex = query.Uint("if_last_index", 0)
	encoding := query.Get("encoding")
	switch {
	case query.Err != nil:
		err = query.Err
	case post.HasCondition && len(post.Topics) != 1:
		err = httpapi.BadRequestf("if_last_index is given with %d topics: expected exactly one", len(post.Topics))
	case encoding != "" && encoding != "base64":
		err = httpapi.BadRequestf("parameter encoding is %q: expected base64, or no parameter for text", encoding)
	}
	return post, encoding == "base64", err
}

// checkResult returns the error of a post with topics that the state has rejected.
// A retry's receipt has the first attempt's index, and so gets the same result.
func (l replicatedLog) checkResult(post *logstate.Post, index uint64) error {
	result, actualLastIndex := l.state.GetResult(index, post.Key)
	switch result {
	case logstate.ConditionFailed:
		apiError := httpapi.Errorf(http.StatusPreconditionFailed, httpapi.ConditionFailed,
			"the last index of topic %q is %d, and if_last_index is %d", post.Topics[0], actualLastIndex, post.IfLastIndex)
		apiError.LastIndex = new(actualLastIndex)
		return apiError
	case logstate.TopicsFull:
		return httpapi.Errorf(http.StatusConflict, httpapi.TopicsFull,
			"the group is at its limit of %d topics: forget unused ones with DELETE /v1/topics/NAME", httpapi.MaxTopics)
	case logstate.Forgotten:
		apiError := httpapi.Errorf(http.StatusServiceUnavailable, httpapi.ResultUnavailable, "retention dropped index %d before its result was read", index)
		if post.Key.Name != "" {
			apiError = httpapi.Errorf(http.StatusConflict, httpapi.KeyExpired, "the key was used at index %d, but has expired, and its result is forgotten", index)
		}
		apiError.Outcome = httpapi.Unknown
		return apiError
	}
	return nil
}
