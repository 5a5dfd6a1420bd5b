package integration

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/tabled/tabled/integration/internal/product"
)

type composeService struct {
	Image, User                         string
	Entrypoint, Command, Ports, Volumes []string
	Environment                         map[string]string
	Healthcheck                         struct{ Test []string }
}

func composeServices(t *testing.T) map[string]composeService {
	t.Helper()
	var file struct{ Services map[string]composeService }
	data, err := os.ReadFile("../docker-compose.yml")
	if err == nil {
		err = yaml.Unmarshal(data, &file)
	}
	if err != nil || len(file.Services) == 0 {
		t.Fatalf("%d services: %v", len(file.Services), err)
	}
	return file.Services
}

func TestComposeIsSafe(t *testing.T) {
	for name, service := range composeServices(t) {
		if user, _, _ := strings.Cut(service.User, ":"); user == "" || user == "0" || user == "root" {
			t.Errorf("%s may run as root", name)
		}
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
		if len(service.Ports) > 0 && (len(service.Healthcheck.Test) == 0 || len(service.Volumes) == 0) {
			t.Errorf("%s lacks a health check or a volume", name)
		}
	}
}

// Only the addresses and the tables' names differ from those of the file.
func TestComposeCommandLines(t *testing.T) {
	t.Parallel()
	for profile, start := range map[string]func(*testing.T) (version string, addresses []string){
		"kafka": func(t *testing.T) (string, []string) {
			k := sharedKafka(t)
			return k.Version(), []string{"kafka:19092", k.Brokers()[0]}
		},
		"pulsar": func(t *testing.T) (string, []string) {
			p := sharedPulsar(t)
			return p.Version(), []string{"pulsar://pulsar:6650", p.URL(), "http://pulsar:8080", p.AdminURL()}
		},
	} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			services, users, state := composeServices(t), topicName(t), topicName(t)
			version, addresses := start(t)
			t.Logf("%s stands in for %s", version, services[profile].Image)
			here := strings.NewReplacer(append(addresses, "users", users, "tabled-state", state, "$$", "$")...)
			localize := func(s composeService) (env, args []string) {
				for name, value := range s.Environment {
					env = append(env, name+"="+here.Replace(value))
				}
				if where := here.Replace(s.Environment["TABLED_LOG"]); !strings.Contains(where, addresses[1]) || strings.Contains(where, "://"+profile) {
					t.Fatalf("%s is not the test's broker", where)
				}
				for _, arg := range slices.Concat(s.Entrypoint, s.Command) {
					args = append(args, here.Replace(arg))
				}
				return append(env, "TABLED_STATE_TABLE="+state), args
			}

			env, args := localize(services["create-"+profile])
			shell, err := exec.LookPath(args[0])
			need(t, err)
			for range 2 { // as at each `docker compose up`
				cmd := product.Command(t.Context(), shell, args[1:]...)
				cmd.Dir = t.TempDir()
				cmd.Env = slices.Concat(cmd.Env, env, []string{"PATH=" + filepath.Dir(tabledBinary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")})
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%q: %v\n%s", args, err, output)
				}
			}

			daemon := services["tabled-"+profile]
			env, args = localize(daemon)
			c := callerOf(t, launchDaemon(t, env, append(args, "--listen", "127.0.0.1:0")...).url, nil)
			check, err := url.Parse(daemon.Healthcheck.Test[len(daemon.Healthcheck.Test)-1])
			if err != nil {
				t.Fatal(err)
			}
			c.await(check.Path, "")
			c.serves(users)
			c.want(http.StatusOK, http.MethodPatch, "/v1/tables/"+users, `{"rows":[{"key":"new","value":"1"}],"conditions":[{"key":"new","version":"absent"}]}`)
			c.want(http.StatusOK, http.MethodPut, "/v1/state/cluster/reader", `{"cursor":"17"}`)
			c.await("/v1/state/cluster/reader", `"cursor":"17"`)
			c.want(http.StatusNotFound, http.MethodGet, "/v1/tables/"+state, "") // a topic that is not named
		})
	}
}
