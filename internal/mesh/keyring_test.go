package mesh

import (
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
)

func TestKeyring_RotationKeepsLinksUntilRevocation(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, network testNetwork) {
		oldSecret, newSecret := []byte(secret), []byte(secret+", second")
		var keyrings [2]Keyring
		var nodes [2]*node
		for i, cfg := range []Config{network.newConfig(1, 2), network.newConfig(2, 1)} {
			testutil.RequireNoError(t, keyrings[i].SetSecrets(oldSecret))
			cfg.TLS = keyrings[i].NewTLSConfig()
			nodes[i] = startNode(t, cfg)
		}
		first, second := nodes[0], nodes[1]
		assertFrameArrives(first, second)

		testutil.RequireNoError(t, keyrings[1].SetSecrets(oldSecret, newSecret))
		testutil.RequireNoError(t, keyrings[0].SetSecrets(newSecret, oldSecret))
		testutil.RequireErrorIs(t, keyrings[0].SetSecrets(newSecret, []byte("short")), ErrShortSecret)
		assertFrameArrives(first, second)
		first.assertConnectCount(1)

		// The second node has not switched yet.
		testutil.RequireNoError(t, keyrings[0].SetSecrets(newSecret))
		first.waitForDisconnect(ErrRevoked)
		_ = first.waitForPeerError(ErrAuth)

		testutil.RequireNoError(t, keyrings[1].SetSecrets(newSecret))
		assertFrameArrives(second, first)
	})
}
