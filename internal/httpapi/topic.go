package httpapi

import (
	"fmt"
	"slices"
)

// Limits of topics.
const (
	MaxTopicNameBytes   = 255
	MaxTopicsPerMessage = 16
	MaxTopicsPerRead    = 64
	// MaxTopics decides which posts are accepted, so every node must have the same value.
	MaxTopics = 1 << 20
)

// Topic is a topic and the index of its last message, which is 0 if it has none.
type Topic struct {
	Name      string `json:"name"`
	LastIndex uint64 `json:"last_index"`
}

// TopicPage is a part of the list of topics, in order of name.
type TopicPage struct {
	Topics []Topic `json:"topics"`
	// Next, unless this is the last page, is the parameter "after" of the next one.
	Next string `json:"next,omitempty"`
}

// ValidateTopic accepts only names that need no escaping in a path, a query or JSON.
func ValidateTopic(name string) error {
	if name == "" || len(name) > MaxTopicNameBytes {
		return fmt.Errorf("a topic name has %d bytes: expected 1 to %d", len(name), MaxTopicNameBytes)
	}
	if name == "." || name == ".." {
		return fmt.Errorf("the topic name %q cannot be used in a URL path: choose another", name)
	}
	for _, r := range name {
		isAlphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !isAlphanumeric && r != '.' && r != '_' && r != '-' && r != ':' {
			return fmt.Errorf("the topic name %q has the character %q: expected ASCII letters, digits and any of . _ - : only", name, r)
		}
	}
	return nil
}

// NormalizeTopics validates at most maxCount names, and returns them without repeats.
func NormalizeTopics(names []string, maxCount int) ([]string, error) {
	if len(names) > maxCount {
		return nil, fmt.Errorf("%d topics are given: expected at most %d", len(names), maxCount)
	}
	var distinct []string
	for _, name := range names {
		err := ValidateTopic(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct, nil
}
