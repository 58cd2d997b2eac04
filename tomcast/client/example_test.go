package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tomcast/tomcast/tomcast/client"
)

// connectToNewNode stands in for client.New with the addresses of a running group.
func connectToNewNode() (group *client.Client, stop func()) {
	service, err := startService()
	if err != nil {
		log.Fatal(err)
	}
	group, err = client.New(client.Config{Servers: []string{service.Addr}})
	if err != nil {
		log.Fatal(err)
	}
	return group, func() {
		group.Close()
		_ = service.Close()
	}
}

func Example() {
	ctx := context.Background()
	group, stop := connectToNewNode()
	defer stop()

	producer := group.NewProducer(ctx, "orders")
	for _, order := range []string{"tea", "coffee"} {
		_, err := producer.Send(ctx, []byte(order))
		if err != nil {
			log.Fatal(err)
		}
	}
	err := producer.Close()
	if err != nil {
		log.Fatal(err)
	}

	for message, err := range group.Read(ctx, client.ReadOptions{Topics: []string{"orders"}}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(message.Index, string(message.Payload))
	}
	// Output:
	// 1 tea
	// 2 coffee
}

func ExampleClient_Send_conditional() {
	group, stop := connectToNewNode()
	defer stop()

	ifEmpty := client.SendOptions{Topics: []string{"seat:14c"}, IfLastIndex: new(uint64(0))}
	for _, booking := range []string{"first booking", "second booking"} {
		index, err := group.Send(context.Background(), []byte(booking), ifEmpty)
		if failure, ok := errors.AsType[*client.Error](err); ok && failure.Code == client.ConditionFailed {
			fmt.Println(booking, "lost to index", *failure.LastIndex)
		} else if err != nil {
			log.Fatal(err)
		} else {
			fmt.Println(booking, "won at index", index)
		}
	}
	// Output:
	// first booking won at index 1
	// second booking lost to index 1
}
