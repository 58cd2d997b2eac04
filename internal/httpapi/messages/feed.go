package messages

import (
	"bytes"
	"context"
	"sync"
)

// allTopics is the key of the subscribers that have no filter.
const allTopics = ""

// feed puts newly applied messages in the cache, and wakes only the subscribers
// whose topics they have. It runs only while there are subscribers.
type feed struct {
	log   replicatedLog
	cache *pageCache

	// lifecycle serializes starting and stopping, and guards the next three fields.
	lifecycle       sync.Mutex
	subscriberCount int
	cancel          context.CancelFunc
	running         sync.WaitGroup

	mu       sync.Mutex
	byTopic  map[string]map[*subscriber]struct{}
	endIndex uint64 // the feed has seen no message after it
	err      error  // why the node stopped
}

// subscriber is a stream's registration. feed.mu guards its fields.
type subscriber struct {
	topics    []string
	woken     chan struct{}
	isWaiting bool
	// skipIndex is how far the feed saw no message for it during its last wait.
	skipIndex uint64
}

func (f *feed) subscribe(topics []string) *subscriber {
	if len(topics) == 0 {
		topics = []string{allTopics}
	}
	s := &subscriber{topics: topics, woken: make(chan struct{}, 1)}
	f.lifecycle.Lock()
	defer f.lifecycle.Unlock()
	f.subscriberCount++
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subscriberCount == 1 {
		f.start()
	}
	for _, topic := range topics {
		if f.byTopic[topic] == nil {
			f.byTopic[topic] = map[*subscriber]struct{}{}
		}
		f.byTopic[topic][s] = struct{}{}
	}
	return s
}

func (f *feed) start() {
	ctx, cancel := context.WithCancel(context.Background())
	after := f.log.node.AppliedIndex()
	f.cancel = cancel
	f.byTopic = map[string]map[*subscriber]struct{}{}
	f.endIndex = after
	f.err = nil
	f.running.Go(func() { f.run(ctx, after) })
}

func (f *feed) unsubscribe(s *subscriber) {
	f.lifecycle.Lock()
	defer f.lifecycle.Unlock()
	f.subscriberCount--
	if f.subscriberCount == 0 {
		f.cancel()
		f.running.Wait()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, topic := range s.topics {
		delete(f.byTopic[topic], s)
		if len(f.byTopic[topic]) == 0 {
			delete(f.byTopic, topic)
		}
	}
}

func (f *feed) getSubscriberCount() int {
	f.lifecycle.Lock()
	defer f.lifecycle.Unlock()
	return f.subscriberCount
}

func (f *feed) getEnd() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.endIndex
}

// beginWait returns false if the end is no longer seenEnd. Otherwise s.woken is
// signalled at the next message for s, and the caller must call endWait.
func (f *feed) beginWait(s *subscriber, seenEnd uint64) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.isWaiting = f.endIndex == seenEnd && f.err == nil
	s.skipIndex = seenEnd
	return s.isWaiting, f.err
}

// endWait returns an index up to which s has no message since the wait began.
func (f *feed) endWait(s *subscriber) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.isWaiting {
		s.isWaiting = false
		s.skipIndex = f.endIndex
	}
	select {
	case <-s.woken:
	default:
	}
	return s.skipIndex
}

func (f *feed) run(ctx context.Context, after uint64) {
	pages := pageReader{log: f.log}
	for ctx.Err() == nil {
		err := f.log.node.WaitApplied(ctx, after+1)
		if err != nil {
			f.publishGap(after, err)
			return
		}
		appliedIndex := f.log.node.AppliedIndex()
		p, _ := pages.readPage(after, appliedIndex)
		if p == nil {
			// A recovery moved the index, or the read failed. Continue from the end: a
			// stream that needs the skipped range reads it itself, and gets any error.
			after = appliedIndex
			f.publishGap(after, nil)
			continue
		}
		f.cache.insert(p)
		f.publishPage(p)
		after = p.lastIndex()
	}
}

func (f *feed) publishPage(p *page) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var previousTopics []byte
	isFirst := true
	previousIndex := p.after
	for i := range p.records {
		r := &p.records[i]
		if !r.isHidden && isFirst {
			isFirst = false
			wakeSubscribers(f.byTopic[allTopics], previousIndex)
		}
		topics := r.getTopics(p.data)
		if len(topics) > 0 && !bytes.Equal(topics, previousTopics) {
			previousTopics = topics
			for topic := range bytes.SplitSeq(topics, []byte(",")) {
				wakeSubscribers(f.byTopic[string(topic)], previousIndex)
			}
		}
		previousIndex = r.index
	}
	f.endIndex = p.lastIndex()
}

// publishGap wakes every subscriber, because the feed does not know what the indexes up to endIndex hold.
func (f *feed) publishGap(endIndex uint64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, subscribers := range f.byTopic {
		wakeSubscribers(subscribers, f.endIndex)
	}
	f.endIndex = endIndex
	f.err = err
}

func wakeSubscribers(subscribers map[*subscriber]struct{}, skipIndex uint64) {
	for s := range subscribers {
		if s.isWaiting {
			s.isWaiting = false
			s.skipIndex = skipIndex
			s.woken <- struct{}{} // endWait has emptied it
		}
	}
}
