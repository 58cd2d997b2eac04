package handler

import (
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// SmallBodyBytes is the largest JSON body. A route that accepts more must limit
// the total size of its bodies; the server limits that of the smaller ones.
const SmallBodyBytes = 64 << 10

// ReadJSON decodes a request's body. An unknown or repeated field is an error.
// So is invalid UTF-8, because replacing it could make two names equal.
func ReadJSON[T any](w http.ResponseWriter, r *http.Request, target *T) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, SmallBodyBytes))
	if err == nil {
		body, err = httpapi.TrimBOM(body)
	}
	if err != nil {
		return ToBodyError(err)
	}
	err = json.Unmarshal(body, target, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return describeMismatch(mismatch)
	}
	return httpapi.BadRequestf("the body is not JSON in UTF-8: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
}

// describeMismatch names the JSON field, and no Go type.
func describeMismatch(mismatch *json.SemanticError) error {
	field := mismatch.JSONPointer.LastToken()
	switch {
	case errors.Is(mismatch.Err, json.ErrUnknownName):
		return httpapi.BadRequestf("there is no field %q", field)
	case field == "":
		return httpapi.BadRequestf("the body must be a JSON object")
	case mismatch.Err != nil:
		return httpapi.BadRequestf("field %q: %v", field, mismatch.Err)
	case mismatch.GoType != nil && mismatch.GoType.Kind() == reflect.String:
		return httpapi.BadRequestf("field %q must be text, in quotes", field)
	}
	return httpapi.BadRequestf("field %q has the wrong type of value", field)
}
