module github.com/tomcast/tomcast/bench/etcdraft

go 1.27.0

require (
	github.com/tomcast/tomcast/bench v0.0.0
	go.etcd.io/raft/v3 v3.6.0
)

require (
	github.com/gogo/protobuf v1.3.2 // indirect
	github.com/golang/protobuf v1.5.4 // indirect
	google.golang.org/protobuf v1.33.0 // indirect
)

replace github.com/tomcast/tomcast/bench => ../
