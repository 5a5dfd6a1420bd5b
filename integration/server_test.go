package integration

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/jvm"
)

// callerSource holds a connection for as long as it lives.
const callerSource = `public class Caller {
    public static void main(String[] args) throws Exception {
        try (var socket = new java.net.Socket("127.0.0.1", Integer.parseInt(args[0]))) {
            socket.getOutputStream().write('\n');
            socket.getInputStream().read();
        }
    }
}`

func TestServerDiesWithItsParent(t *testing.T) {
	need(t, jvm.Installed())
	if port := os.Getenv("TEST_PARENT_PORT"); port != "" {
		beParent(t, port, os.Getenv("TEST_PARENT_LOG"))
		return
	}

	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	parent := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "TEST_PARENT_PORT="+port, "TEST_PARENT_LOG="+filepath.Join(t.TempDir(), "log"))
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	deadline := time.Now().Add(time.Minute)
	_ = listener.SetDeadline(deadline)
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline)
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}

	kill()
	_ = parent.Wait()
	if _, err := io.ReadAll(conn); os.IsTimeout(err) {
		t.Error("the server outlived its parent")
	}
}

func beParent(t *testing.T, port, logFile string) {
	classPath, err := jvm.ClassPath{}.Compile(t.Context(), "Caller", callerSource)
	if err != nil {
		t.Fatal(err)
	}
	server, err := classPath.Serve(t.Context(), logFile, jvm.Quick, "Caller", port)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Kill()
	time.Sleep(2 * time.Minute) // it is killed long before
}
