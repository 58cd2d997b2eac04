package messages

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"net/http"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/tomcast"
)

// postRoutes treats a post as large if its body is above [handler.SmallBodyBytes].
type postRoutes struct {
	replicatedLog
	largeBodies *handler.Limiter
	scheduler   *postScheduler
}

func newPostRoutes(log replicatedLog, largeBodyBytes int64) *postRoutes {
	return &postRoutes{
		replicatedLog: log,
		largeBodies:   handler.NewLimiter(largeBodyBytes, "bytes of large request bodies"),
		scheduler:     newPostScheduler(),
	}
}

func (p *postRoutes) postMessage(w http.ResponseWriter, r *http.Request) (httpapi.Receipt, error) {
	post, _, err := parsePost(r)
	if err != nil {
		return httpapi.Receipt{}, err
	}
	body, reserved, err := p.readBody(w, r, tomcast.MaxPayload)
	defer p.largeBodies.Release(reserved)
	if err != nil {
		return httpapi.Receipt{}, err
	}
	return p.multicast(w, r, &post, len(body), body)
}

func (p *postRoutes) postBatch(w http.ResponseWriter, r *http.Request) (httpapi.Receipt, error) {
	post, isBase64, err := parsePost(r)
	if err != nil {
		return httpapi.Receipt{}, err
	}
	body, reserved, err := p.readBody(w, r, maxBatchBodyBytes)
	defer p.largeBodies.Release(reserved)
	if err != nil {
		return httpapi.Receipt{}, err
	}
	messages, err := splitBatch(body, isBase64)
	if err != nil {
		return httpapi.Receipt{}, err
	}
	receipt, err := p.multicast(w, r, &post, len(body), messages...)
	receipt.Count = len(messages)
	return receipt, err
}

// readBody reads at most maxBytes. The caller must release reserved from
// p.largeBodies, even after an error.
func (p *postRoutes) readBody(w http.ResponseWriter, r *http.Request, maxBytes int64) (body []byte, reserved int64, err error) {
	size := r.ContentLength
	if size > maxBytes {
		return nil, 0, handler.ToBodyError(&http.MaxBytesError{Limit: maxBytes})
	}
	reader := http.MaxBytesReader(w, r.Body, maxBytes)
	if size < 0 {
		// Most bodies of unknown size are small. One that is not counts as the largest.
		body, err = io.ReadAll(io.LimitReader(reader, handler.SmallBodyBytes+1))
		if err != nil {
			return nil, 0, handler.ToBodyError(err)
		}
		if len(body) <= handler.SmallBodyBytes {
			return body, 0, nil
		}
		size = maxBytes
	}
	if size > handler.SmallBodyBytes {
		err = p.largeBodies.TryAcquire(size)
		if err != nil {
			return nil, 0, err
		}
		reserved = size
	}
	if r.ContentLength < 0 {
		body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), reader))
	} else {
		body = make([]byte, size)
		_, err = io.ReadFull(reader, body)
	}
	if err != nil {
		return nil, reserved, handler.ToBodyError(err)
	}
	return body, reserved, nil
}

// multicast replaces the elements of messages with their payloads.
func (p *postRoutes) multicast(w http.ResponseWriter, r *http.Request, post *logstate.Post, bodyBytes int, messages ...[]byte) (httpapi.Receipt, error) {
	receipt, err := handler.SendOnce(w, r, p.node, func(ctx context.Context, key tomcast.Key) (receipt tomcast.Receipt, err error) {
		// Each message repeats the topics, so a small body can make a large post.
		framedBytes := bodyBytes + post.GetHeaderBytes()*(len(messages)-1)
		release, err := p.scheduler.waitForTurn(ctx, framedBytes)
		if err != nil {
			return receipt, err
		}
		defer release()
		post.Key = key
		if !post.Frame(messages, tomcast.MaxPayload) {
			return receipt, httpapi.Errorf(http.StatusRequestEntityTooLarge, httpapi.TooLarge,
				"the messages, each with the names of its topics, are over the limit of %d bytes", tomcast.MaxPayload)
		}
		if len(messages) == 1 && key.Name == "" {
			receipt, err = p.node.Multicast(ctx, messages[0]) // may share an update with other posts
		} else {
			receipt, err = p.node.MulticastBatch(ctx, key, messages...)
		}
		if err == nil && len(post.Topics) > 0 {
			err = p.checkResult(post, receipt.Index)
		}
		return receipt, err
	})
	return httpapi.Receipt{Index: receipt.Index, Timestamp: receipt.Timestamp}, err
}

// splitBatch returns a message for each line.
func splitBatch(body []byte, isBase64 bool) ([][]byte, error) {
	body, err := httpapi.TrimBOM(body)
	if err != nil {
		return nil, httpapi.BadRequestf("%v", err)
	}
	if len(body) == 0 {
		return nil, httpapi.BadRequestf("the batch is empty: expected one message a line")
	}
	var decoded []byte
	if isBase64 {
		decoded = make([]byte, 0, base64.StdEncoding.DecodedLen(len(body)))
	}
	messages := make([][]byte, 0, min(bytes.Count(body, []byte("\n"))+1, tomcast.MaxBatch))
	for line := range bytes.Lines(body) {
		if len(messages) == tomcast.MaxBatch {
			return nil, httpapi.Errorf(http.StatusRequestEntityTooLarge, httpapi.TooLarge, "a batch holds at most %d messages", tomcast.MaxBatch)
		}
		message := httpapi.TrimEOL(line)
		if isBase64 {
			start := len(decoded)
			decoded, err = base64.StdEncoding.AppendDecode(decoded, message)
			if err != nil {
				return nil, httpapi.BadRequestf("line %d: %v", len(messages)+1, err)
			}
			message = decoded[start:]
		}
		messages = append(messages, message)
	}
	return messages, nil
}
