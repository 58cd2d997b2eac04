package statemachine

import (
	"slices"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/tomcast"
)

// maxRefusalTexts bounds the errors of one refusal's tree that errors.Is can match.
const maxRefusalTexts = 16

// refusal is an error that a command's handler returned. Error values differ between
// processes, so it holds the text of that error and of each one that it wraps. Every
// caller gets this form, so the first attempt and a retry behave alike.
type refusal struct{ Texts []string }

var refusalCodec, _ = canonical.For[refusal]() // the type is plain

func newRefusal(cause error) *refusal {
	r := new(refusal)
	r.addTexts(cause)
	return r
}

func (r *refusal) addTexts(err error) {
	if err == nil || len(r.Texts) == maxRefusalTexts {
		return
	}
	r.Texts = append(r.Texts, err.Error())
	switch wrapper := err.(type) { //nolint:errorlint // this is the traversal that errors.Is makes
	case interface{ Unwrap() error }:
		r.addTexts(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, wrapped := range wrapper.Unwrap() {
			r.addTexts(wrapped)
		}
	}
}

func (r *refusal) Error() string { return r.Texts[0] }

// Is never matches the errors that say whether a command was applied, since this one was.
func (r *refusal) Is(target error) bool {
	switch target {
	case ErrRefused:
		return true
	case tomcast.ErrNotSent, tomcast.ErrOutcomeUnknown, tomcast.ErrResultUnavailable:
		return false
	}
	return slices.Contains(r.Texts, target.Error())
}
