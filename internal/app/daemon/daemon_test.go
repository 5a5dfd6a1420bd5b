package daemon

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/options"
	"github.com/tabled/tabled/log"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/credential"
	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/table"
)

// The rule is checked on its own, so that not even a fault in it opens a port.
func TestOnlyLoopbackNeedsNoToken(t *testing.T) {
	token := credential.Source{Value: "secret"}
	for listen, loopback := range map[string]bool{
		"127.0.0.1:7070": true, "127.8.9.1:0": true, "[::1]:7070": true, "[::ffff:127.0.0.1]:7070": true,
		":7070": false, "0.0.0.0:7070": false, "[::]:7070": false, "192.0.2.1:7070": false, "[2001:db8::1]:7070": false,
	} {
		for _, f := range []accessFlags{{listen: listen}, {listen: listen, readOnly: true}} {
			if _, err := f.resolve(); (err == nil) != loopback || err != nil && !strings.Contains(err.Error(), "--allow-anonymous") {
				t.Errorf("%s without a token: %v", listen, err)
			}
		}
		for _, f := range []accessFlags{{listen: listen, read: token}, {listen: listen, write: token}, {listen: listen, allowAnybody: true}} {
			if _, err := f.resolve(); err != nil {
				t.Errorf("%+v: %v", f, err)
			}
		}
	}
	if url := (access{}).url(&net.TCPAddr{IP: net.IPv6unspecified, Port: 7070}); url != "http://127.0.0.1:7070" {
		t.Errorf("the URL of every address is %s", url)
	}
}

func writeTemp(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTokens(t *testing.T) {
	tokens, err := readTokens(credential.Source{File: writeTemp(t, "\ufeff# until May\r\nold \r\n\r\nnew")})
	if err != nil || !slices.Equal(tokens, []string{"old", "new"}) {
		t.Errorf("readTokens = %q, %v", tokens, err)
	}
	secret := credential.Source{Value: "hunter2"}
	for want, f := range map[string]accessFlags{
		"holds no token":    {write: credential.Source{File: writeTemp(t, "\n")}},
		"has a space":       {write: credential.Source{Value: "Bearer hunter2"}},
		"both outright":     {read: credential.Source{Value: "hunter2", File: "file"}},
		"cannot read":       {read: credential.Source{File: "hunter2"}},
		"both a read token": {read: secret, write: secret},
		"--allow-anonymous": {read: secret, allowAnybody: true},
	} {
		f.listen = "127.0.0.1:0"
		if _, err := f.resolve(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q and no secret, got %v", want, err)
		}
	}
}

func serveFlagSet(t *testing.T, args ...string) *pflag.FlagSet {
	t.Helper()
	flags, common := pflag.NewFlagSet("serve", pflag.ContinueOnError), new(options.Common)
	for _, register := range []func(*pflag.FlagSet){new(Flags).Register, common.Register, common.RegisterSecurity, common.RegisterState, common.Shape.Register} {
		register(flags)
	}
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags
}

func TestAnEmptyTokenIsNotNoToken(t *testing.T) {
	if err := refuseEmptyAccess(serveFlagSet(t)); err != nil {
		t.Error(err)
	}
	for _, flag := range []string{"--write-token", "--read-token-file", "--https-cert", "--config"} {
		if err := refuseEmptyAccess(serveFlagSet(t, flag, "")); err == nil || !strings.Contains(err.Error(), flag+" is empty") {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func TestConfigHoweverItWasSaved(t *testing.T) {
	const text = `version = 1
listen = "127.0.0.1:1"
read-only = true
allow-host = ["a", "b"]

[tables.users]

[tables."shop.orders"]
log = "kafka://broker"
username = "zoë"
max-staleness = "1m"
cache-bytes = 1048576
`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), utf16, strings.Replace(text, "= 1", `= "1"`, 1)} {
		flags := serveFlagSet(t, "--listen", "127.0.0.1:2")
		tables, err := readConfig(writeTemp(t, saved), flags)
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{"listen": "127.0.0.1:2", "read-only": "true", "allow-host": "[a,b]", "username": ""} {
			if got := flags.Lookup(name).Value.String(); got != want {
				t.Errorf("--%s = %q, want %q", name, got, want)
			}
		}
		orders := tables["shop.orders"]
		if len(tables) != 2 || tables["users"].where != "" || orders.where != "kafka://broker" || orders.security.Username != "zoë" {
			t.Errorf("tables = %+v", tables)
		}
		opts, err := orders.viewOver(&options.Common{Budget: 1 << 30, MaxStaleness: time.Hour}, catalog.View{})
		if err != nil || opts.MemoryBudget != 1<<30 || opts.MaxStaleness != time.Minute || opts.CacheBytes != 1<<20 {
			t.Errorf("options = %+v, %v", opts, err)
		}
	}
}

func TestConfigRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"version = 2\nnovelty = 1":             "only version = 1",
		"# nothing":                            "no settings",
		"read_only = true":                     `unknown setting "read_only"`,
		"config = 'other.toml'":                `unknown setting "config"`,
		"\nwrite-token = hunter2":              "line 2",
		"write-token: hunter2":                 "not TOML",
		"read-only = true\nread-only = false":  "once",
		"read-only = 'hunter2'":                "read-only is not",
		"listen = ['a', 'b']":                  "one value",
		"max-staleness = 1.5":                  "in quotes",
		"tables = ['users']":                   "[tables.NAME]",
		"[[tables]]\nname = 'users'":           "[tables.NAME]",
		"[table.users]":                        "[tables.NAME]",
		"[tables.shop.orders]":                 "quotes around",
		"[tables.'a b']":                       "not a table name",
		"[tables.users]\nlisten = ':1'":        `[tables.users]: unknown setting "listen"`,
		"[tables.users]\npassword = 'hunter2'": "a log of its own",
		"[tables.users]\nlog = ''":             "empty",
	} {
		if _, err := ParseConfig(text, serveFlagSet(t)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: want %q and no secret, got %v", text, want, err)
		}
	}
}

func TestATablesShapeOverTheDaemons(t *testing.T) {
	daemon := shape.Flags{
		Format:  shape.Format{Name: "debezium", Registry: "http://a", Unwrapped: true, Credentials: shape.Credentials{Username: "app"}},
		Indexes: []string{"city"}, Subset: "0",
	}
	over := func(settings string) (shape.Flags, catalog.Shape, error) {
		tables, err := ParseConfig("[tables.t]\n"+settings, serveFlagSet(t))
		if err != nil {
			return shape.Flags{}, nil, err
		}
		flags, err := tables["t"].shapeOver(daemon)
		if err != nil {
			return flags, nil, err
		}
		view, err := flags.View(table.Options{})
		return flags, view.Shape, err
	}
	for settings, want := range map[string]catalog.Shape{
		"": {"format": "debezium", "registry": "http://a", "unwrapped": "true", "index city": "city", "subset": "0"},
		"format = 'none'\nsubset = 'all'\n[tables.t.indexes]":                {},
		"format = 'Registry'\nsubset = [5, 2, 4]\nindexes = {'a.b' = 'c,d'}": {"format": "registry", "registry": "http://a", "index a.b": "c,d", "subset": "2,4-5"},
	} {
		if _, got, err := over(settings); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %v, %v, want %v", settings, got, err, want)
		}
	}
	if flags, _, err := over("registry = 'http://b'"); err != nil || flags.Format.Credentials.IsSet() {
		t.Errorf("another registry gets the daemon's credentials, or %v", err)
	}
	for settings, want := range map[string]string{
		"subset = 3":                       "lists the partitions to hold",
		"subset = []":                      "lists the partitions to hold",
		"indexes = ['city']":               "not a section",
		"indexes = {at.city = 'x'}":        "needs quotes",
		"format = 'none'\nraw-keys = true": "no format",
		"registry-password = 'hunter2'":    "no user",
	} {
		if _, _, err := over(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", settings, err, want)
		}
	}
}

func TestFrozenConfigFile(t *testing.T) {
	const text = `version = 1
listen = "127.0.0.1:7171"
read-only = true

[tables."shop.orders"]
format = "debezium"
subset = [0, 2]
cache-bytes = "8MiB"

[tables."shop.orders".indexes]
city = "address.city"
`
	flags := serveFlagSet(t)
	tables, err := ParseConfig(text, flags)
	c := tables["shop.orders"]
	got := fmt.Sprintln(flags.Lookup("listen").Value, flags.Lookup("read-only").Value, c.shape.Format.Name, c.shape.Subset, c.view, c.shape.Indexes, err)
	if want := "127.0.0.1:7171 true debezium 0,2 map[cache-bytes:8MiB] [city=address.city] <nil>\n"; got != want {
		t.Errorf("the file gives %swant %s", got, want)
	}
	if _, err := ParseConfig("version = 2\nof-another-shape = 1", serveFlagSet(t)); !errors.Is(err, log.ErrFormat) {
		t.Errorf("a newer version gives %v, want ErrFormat", err)
	}
}
