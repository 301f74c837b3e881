package cluster_test

import (
	"strings"
	"testing"

	"github.com/portico-bff/portico/bus/cluster"
)

func TestMechanism(t *testing.T) {
	for _, name := range []string{"plain", "Scram-Sha-256", "SCRAM-SHA-512"} {
		mechanism, err := cluster.Mechanism(name, "ann", "secret")
		if err != nil || mechanism.Name() != strings.ToUpper(name) {
			t.Errorf("%s: got %v, %v", name, mechanism, err)
		}
	}
	for name, want := range map[string]string{"gssapi": "use plain,", "scram-sha-256": "forbids"} {
		_, err := cluster.Mechanism(name, "ann", "secret\x07")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
