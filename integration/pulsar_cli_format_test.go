package integration

import "testing"

func TestCLIReadsPulsarsOwnSchemas(t *testing.T) {
	t.Parallel()
	p := sharedPulsar(t)
	r := newReadTopic(t, p, 1, false)
	r.writeUsers("avro")
	tabled := pulsarCLI(t, p).withState(t.TempDir())
	tabled.prints(`{"age":1,"name":"Ann"}`+"\n", "get", r.cfg.Topic, "a", "--format", "registry")
	tabled.prints(`{"key":"d","value":"{\"age\":5,\"email\":\"di@example.com\",\"name\":\"Di\"}","term":"5"}`+"\n",
		"lookup", r.cfg.Topic, "age", "5", "--format", "registry", "--index", "age")
}
