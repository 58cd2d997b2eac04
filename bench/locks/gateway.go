package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"go.etcd.io/etcd/client/v3/concurrency"
)

// gateway is etcd's lock service over HTTP.
type gateway struct {
	client *http.Client
	server string
}

// gatewayMessage is the body of its requests and responses.
type gatewayMessage struct {
	Name  []byte `json:"name,omitempty"`
	Lease int64  `json:"lease,omitempty"`
	Key   []byte `json:"key,omitempty"`
}

func (g gateway) newLocker(session *concurrency.Session, lockName string) acquireFunc {
	return func(ctx context.Context) (releaseFunc, error) {
		grant, err := g.postMessage(ctx, "lock", gatewayMessage{Name: []byte(lockName), Lease: int64(session.Lease())})
		return func(ctx context.Context) error {
			_, err := g.postMessage(ctx, "unlock", grant)
			return err
		}, err
	}
}

func (g gateway) postMessage(ctx context.Context, method string, message gatewayMessage) (result gatewayMessage, err error) {
	body, err := json.Marshal(message)
	if err != nil {
		return result, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.server+"/v3/lock/"+method, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	response, err := g.client.Do(request)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return result, err
	}
	if response.StatusCode != http.StatusOK {
		return result, fmt.Errorf("%s: %s", response.Status, body)
	}
	err = json.Unmarshal(body, &result)
	return result, err
}
