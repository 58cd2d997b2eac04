package handler

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/tomcast"
)

// keyPrefix separates clients' keys from those that the node makes for itself. It is stored data.
const keyPrefix = "http "

// SendOnce calls send with the request's idempotency key, which is zero if it has
// none, and with a context from [WithNodeTimeout]. It sets [httpapi.RepeatHeader]
// from the receipt, and returns an [*httpapi.Error] on failure.
func SendOnce(w http.ResponseWriter, r *http.Request, node *tomcast.Node, send func(context.Context, tomcast.Key) (tomcast.Receipt, error)) (tomcast.Receipt, error) {
	key, err := parseKey(r)
	if err != nil {
		return tomcast.Receipt{}, err
	}
	ctx, cancel := WithNodeTimeout(r.Context(), node)
	defer cancel()
	receipt, err := send(ctx, key)
	if receipt.Repeat {
		w.Header().Set(httpapi.RepeatHeader, "true")
	}
	if err == nil {
		return receipt, nil
	}
	apiError := *ToAPIError(err)
	// Proxies and HTTP libraries retry on 503, which without a key could deliver the message twice.
	if key.Name == "" && apiError.Outcome != httpapi.NotSent && apiError.Status == http.StatusServiceUnavailable {
		apiError.Status = http.StatusGatewayTimeout
	}
	return receipt, &apiError
}

func parseKey(r *http.Request) (key tomcast.Key, err error) {
	names := r.Header[httpapi.KeyHeader]
	sinces := r.Header[httpapi.SinceHeader]
	ttls := r.Header[httpapi.TTLHeader]
	switch {
	case len(names) > 1 || len(sinces) > 1 || len(ttls) > 1:
		return key, httpapi.BadRequestf("%s, %s or %s is repeated: expected at most one of each", httpapi.KeyHeader, httpapi.SinceHeader, httpapi.TTLHeader)
	case names == nil && (sinces != nil || ttls != nil):
		return key, httpapi.BadRequestf("%s or %s is given without %s", httpapi.SinceHeader, httpapi.TTLHeader, httpapi.KeyHeader)
	case names == nil:
		return key, nil
	}
	name, err := httpapi.ParseKey(names[0])
	if err != nil {
		return key, httpapi.BadRequestf("%v", err)
	}
	key.Name = keyPrefix + name
	if sinces != nil {
		key.Since, err = strconv.ParseUint(sinces[0], 10, 64)
		if err != nil {
			return key, httpapi.BadRequestf("%s is %q: expected an index", httpapi.SinceHeader, sinces[0])
		}
		key.Since = cmp.Or(key.Since, tomcast.SinceStart) // the node reads 0 as unset
	}
	if ttls != nil {
		key.TTL, err = parseKeyTTL(ttls[0])
	}
	return key, err
}

func parseKeyTTL(text string) (time.Duration, error) {
	ttl, err := time.ParseDuration(text)
	if err != nil || ttl <= 0 || ttl > tomcast.MaxKeyTTL {
		return 0, httpapi.BadRequestf("%s is %q: expected a duration such as 10m, of at most %v", httpapi.TTLHeader, text, tomcast.MaxKeyTTL)
	}
	return ttl, nil
}
