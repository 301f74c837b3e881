//go:build (amd64 || arm64) && !purego

package socket

import (
	"bytes"
	"io"
	"testing"
)

func TestSendingAndReceivingAllocateNothing(t *testing.T) {
	server, client := connect(t, Limits{Read: never, Write: never, Idle: never})
	buffer := make([]byte, 100)
	allocations := testing.AllocsPerRun(100, func() {
		body := Body(server, flood[10:100], nil)
		_, _ = server.Write(flood[:10])
		_, _ = io.Copy(server, body)
		_ = body.Close()
		_, _ = io.ReadFull(client, buffer)
		_, _ = client.Write(buffer)
		if _, err := io.ReadFull(server, buffer); err != nil || !bytes.Equal(buffer, flood[:100]) {
			t.Fatalf("the echo is %q, %v", buffer, err)
		}
	})
	if allocations != 0 {
		t.Errorf("an exchange makes %v allocations", allocations)
	}
}
