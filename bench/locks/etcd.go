package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"go.uber.org/zap"
)

// startEtcd returns etcd's lock APIs in their fastest configuration: connected to the
// leader, with each client's lease created once, outside the measurement.
func (e *environment) startEtcd(ctx context.Context) ([]system, error) {
	program, err := exec.LookPath("etcd")
	if err != nil {
		return nil, fmt.Errorf("%w: install Debian's etcd-server or conda-forge's etcd", err)
	}
	addresses, err := findFreeAddresses("http://")
	if err != nil {
		return nil, err
	}
	for i := range nodeCount {
		name := fmt.Sprint(i + 1)
		err := e.startProcess(program, "--name", name, "--data-dir", filepath.Join(e.directory, "etcd"+name), "--initial-cluster", addresses.formatPeerList(),
			"--listen-peer-urls", addresses.peers[i], "--initial-advertise-peer-urls", addresses.peers[i],
			"--listen-client-urls", addresses.clients[i], "--advertise-client-urls", addresses.clients[i], "--logger", "zap", "--log-level", "fatal")
		if err != nil {
			return nil, err
		}
	}
	client, version, err := e.dialLeader(ctx, addresses.clients)
	if err != nil {
		return nil, err
	}
	newSystem := func(api string, newLocker func(*concurrency.Session, string) acquireFunc) system {
		return system{fmt.Sprintf("etcd %s, %s", version, api), func(lockName string) (acquireFunc, error) {
			session, err := concurrency.NewSession(client, concurrency.WithTTL(60))
			if err != nil {
				return nil, err
			}
			return newLocker(session, lockName), nil
		}}
	}
	httpClient := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	e.addCleanup(httpClient.CloseIdleConnections)
	return []system{
		newSystem("HTTP", gateway{httpClient, client.Endpoints()[0]}.newLocker),
		newSystem("gRPC lock service", newServiceLocker),
		newSystem("gRPC mutex", newMutexLocker),
	}, nil
}

func newMutexLocker(session *concurrency.Session, lockName string) acquireFunc {
	mutex := concurrency.NewMutex(session, lockName)
	return func(ctx context.Context) (releaseFunc, error) { return mutex.Unlock, mutex.Lock(ctx) }
}

func newServiceLocker(session *concurrency.Session, lockName string) acquireFunc {
	service := v3lockpb.NewLockClient(session.Client().ActiveConnection())
	return func(ctx context.Context) (releaseFunc, error) {
		response, err := service.Lock(ctx, &v3lockpb.LockRequest{Name: []byte(lockName), Lease: int64(session.Lease())})
		return func(ctx context.Context) error {
			_, err := service.Unlock(ctx, &v3lockpb.UnlockRequest{Key: response.Key})
			return err
		}, err
	}
}

func (e *environment) dialLeader(ctx context.Context, endpoints []string) (leader *clientv3.Client, version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	clients := make([]*clientv3.Client, len(endpoints))
	for i := range endpoints {
		clients[i], err = clientv3.New(clientv3.Config{Endpoints: endpoints[i : i+1], Logger: zap.NewNop()})
		if err != nil {
			return nil, "", err
		}
		e.addCleanup(func() { _ = clients[i].Close() })
	}
	for i := 0; ctx.Err() == nil; i = (i + 1) % len(clients) {
		status, err := clients[i].Status(ctx, endpoints[i])
		if err == nil && status.Leader == status.Header.MemberId {
			return clients[i], status.Version, nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil, "", fmt.Errorf("etcd elected no leader: %w", ctx.Err())
}
