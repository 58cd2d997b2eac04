//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/tomcast/tomcast/replica/lock"
)

// acquireUnrenewed uses the HTTP routes directly, since a lock.Client always renews.
func acquireUnrenewed(server, name string, ttl time.Duration) (token uint64, release func(), err error) {
	var lease struct {
		ID    string
		Token uint64
	}
	postRequest := func(route string, fields map[string]string) error {
		body, _ := json.Marshal(fields)
		response, err := http.Post("http://"+server+"/v1/locks/"+route, "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		switch response.StatusCode {
		case http.StatusOK:
			return json.NewDecoder(response.Body).Decode(&lease)
		case http.StatusConflict:
			return lock.ErrBusy
		}
		return errors.New(response.Status)
	}
	err = lock.ErrBusy
	for errors.Is(err, lock.ErrBusy) {
		err = postRequest("acquire", map[string]string{"name": name, "ttl": ttl.String(), "wait": (ttl / 3).String()})
	}
	release = func() { _ = postRequest("release", map[string]string{"name": name, "id": lease.ID}) }
	return lease.Token, release, err
}
