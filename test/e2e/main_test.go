//go:build unix

package e2e

import (
	"testing"

	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

func TestMain(m *testing.M) { proccluster.Main(m) }
