package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gopkg.in/yaml.v3"
	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
	"autotune/spaces"
)

var (
	testSecrets = spaces.Secrets{"HF_TOKEN": "t $x 'a' %n", "KEY": `k"$(A)\`}
	awkward     = []string{
		"$", "$$", "$A", "${A}", "$(A)", "$(KEY)", "${KEY}", "${HF_TOKEN}", "%", "%n", `\`, `\n`, `"`, "'", " ", "\n", "\r\n", "\t", ";", "#", "`", "~", "*", "{a,b}",
		"on", "No", "1e3", "010", "0x1f", "1:30", "null", "=", "<<", "-", ": ", `{"a": [1, "b"]}`, "é", "\u2028", "\u0085", "\ufeff", "\x1b", "\x7f", "😀", "a",
	}
)

func awkwardCommand(words ...string) spaces.Command {
	command := spaces.Command{Args: append([]string{"/bin/server", "--port", "1"}, words...), Env: []string{"HF_TOKEN=${HF_TOKEN}"}}
	return command.WithEnv("A", strings.Join(words, "")).WithEnv("ON", "no")
}

func drawCommand(t *rapid.T) spaces.Command {
	word := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(awkward), 0, 4), func(pieces []string) string { return strings.Join(pieces, "") })
	command := awkwardCommand(rapid.SliceOfN(word, 1, 5).Draw(t, "words")...)
	if rapid.Bool().Draw(t, "a secret's name has another value") {
		command = command.WithEnv("KEY", word.Draw(t, "value"))
	}
	return command
}

func exported(t tester, command spaces.Command, format Format) File {
	return written(t, studyOf("openai", command.Shell(testSecrets)), format, Options{Image: "image"})
}

func expectDelivered(t tester, file File, command spaces.Command, args []string, env map[string]string) {
	t.Helper()
	want := command.Reveal(testSecrets)
	if diff := cmp.Diff(want.Args, args); diff != "" {
		t.Fatalf("%s\n%s", diff, file.Text)
	}
	for _, assignment := range want.Env {
		name, value, _ := strings.Cut(assignment, "=")
		if got, isSet := env[name]; !isSet || got != value {
			t.Fatalf("%s is %q, want %q\n%s", name, got, value, file.Text)
		}
	}
}

func secretsEnviron() []string {
	return append(os.Environ(), "HF_TOKEN="+testSecrets["HF_TOKEN"], "KEY="+testSecrets["KEY"])
}

func TestTheScriptDeliversTheCommand(t *testing.T) {
	server := filepath.Join(t.TempDir(), "a server")
	if err := os.WriteFile(server, []byte("#!/bin/sh\nprintf '%s\\0' \"$HF_TOKEN\" \"$KEY\" \"$A\" \"$ON\" \"$0\" \"$@\""), 0o755); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		command := drawCommand(t)
		command.Args[0] = server
		file := exported(t, command, Shell)
		shell := exec.Command(rapid.SampledFrom([]string{"sh", "bash"}).Draw(t, "shell"), "-c", string(file.Text))
		shell.Env = secretsEnviron()
		out, err := shell.Output()
		if err != nil {
			t.Fatalf("%v\n%s", err, file.Text)
		}
		got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
		expectDelivered(t, file, command, got[4:], map[string]string{"HF_TOKEN": got[0], "KEY": got[1], "A": got[2], "ON": got[3]})
	})
}

// expandWith undoes an escaping in which $$ is a dollar. It fails on a dollar that is neither that nor a known reference.
func expandWith(t tester, reference string, values map[string]string, text string) string {
	pattern := regexp.MustCompile(`\$\$|` + reference + `|\$`)
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		value, known := values[pattern.FindStringSubmatch(match)[1]]
		if match == "$$" {
			return "$"
		} else if !known {
			t.Fatalf("a stray %s in %q", match, text)
		}
		return value
	})
}

var unitWords = regexp.MustCompile(`"(\\.|[^"\\])*"|[^\s"'\\;]+`)

// readUnit follows systemd.service(5) and systemd.exec(5), and then env(1).
func readUnit(t tester, file File) (args []string, env map[string]string) {
	env = map[string]string{}
	for line := range strings.Lines(strings.ReplaceAll(withoutComments(file), "\\\n", " ")) {
		key, value, _ := strings.Cut(line, "=")
		for _, word := range unitWords.FindAllString(value, -1) {
			if unquoted, err := strconv.Unquote(word); err == nil {
				word = unquoted
			}
			if strings.Contains(strings.ReplaceAll(word, "%%", ""), "%") {
				t.Fatalf("a specifier in %q", word)
			}
			word = strings.ReplaceAll(word, "%%", "%")
			if name, value, _ := strings.Cut(word, "="); key == "Environment" {
				env[name] = value
			} else if key == "ExecStart" {
				args = append(args, word)
			}
		}
	}
	for name, value := range testSecrets {
		if strings.Contains(strings.Join(file.Notes, ""), name+"=...") {
			env[name] = value
		}
	}
	args = mapped(args, func(word string) string { return expandWith(t, `\$\{(\w+)\}`, env, word) })
	if args[0] == envProgram {
		for args = args[1:]; strings.Contains(args[0], "="); args = args[1:] {
			name, value, _ := strings.Cut(args[0], "=")
			env[name] = value
		}
	}
	return args, env
}

type composeFile struct {
	Services map[string]struct {
		Entrypoint, Command []string
		Environment         map[string]string
	}
}

func (f composeFile) launch(expand func(string) string) (args []string, env map[string]string) {
	service := f.Services["openai-server"]
	for name, value := range service.Environment {
		service.Environment[name] = expand(value)
	}
	return mapped(slices.Concat(service.Entrypoint, service.Command), expand), service.Environment
}

func readCompose(t tester, file File) ([]string, map[string]string) {
	var document composeFile
	if err := yaml.Unmarshal(file.Text, &document); err != nil {
		t.Fatalf("%v\n%s", err, file.Text)
	}
	return document.launch(func(word string) string { return expandWith(t, `\$\{(\w+):\?\}`, testSecrets, word) })
}

func readPod(t tester, file File) ([]string, map[string]string) {
	var document struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct {
						Command, Args []string
						Env           []struct {
							Name, Value string
							From        map[string]struct{ Key string } `yaml:"valueFrom"`
						}
					}
				}
			}
		}
	}
	if err := yaml.Unmarshal(file.Text, &document); err != nil {
		t.Fatalf("%v\n%s", err, file.Text)
	}
	container, env := document.Spec.Template.Spec.Containers[0], map[string]string{}
	expand := func(word string) string { return expandWith(t, `\$\((\w+)\)`, env, word) }
	for _, variable := range container.Env {
		env[variable.Name] = expand(variable.Value) + testSecrets[variable.From["secretKeyRef"].Key]
	}
	return mapped(slices.Concat(container.Command, container.Args), expand), env
}

func TestEveryFormatDeliversTheCommand(t *testing.T) {
	for format, read := range map[Format]func(tester, File) ([]string, map[string]string){Systemd: readUnit, Compose: readCompose, Kubernetes: readPod} {
		t.Run(string(format), rapid.MakeCheck(func(t *rapid.T) {
			command := drawCommand(t)
			file := exported(t, command, format)
			args, env := read(t, file)
			expectDelivered(t, file, command, args, env)
		}))
	}
}

func TestSystemdReadsTheUnitAsWeDo(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip(err)
	}
	command := awkwardCommand(awkward...)
	command.Args[0] = "sh"
	file := exported(t, command.WithEnv("B", "%n $A \"x\" \\ 'y'\t;"), Systemd)
	path := filepath.Join(t.TempDir(), "exported.service")
	if err := os.WriteFile(path, file.Text, 0o644); err != nil {
		t.Fatal(err)
	}
	verify := exec.Command("systemd-analyze", "verify", "--man=no", path)
	if out, err := verify.CombinedOutput(); err != nil || strings.Contains(string(out), "exported.service") {
		t.Fatalf("%v: %s\n%s", err, out, file.Text)
	}
	// Its debug output shows the unit as read, before variables are put in.
	verify = exec.Command(verify.Path, verify.Args[1:]...)
	verify.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug")
	dump, _ := verify.Output()
	expectHolds(t, string(dump), "Environment: B=%n $A \"x\" \\ 'y'\t;\n", ` % %n "\\" "\\n" "\"" "'" " " "\n" "\r\n" "\t" ";" `, "😀 a\n")
}

// composeProgram returns the command that runs Compose.
func composeProgram(t *testing.T) []string {
	for _, program := range [][]string{{"docker-compose"}, {"docker", "compose"}} {
		if version, err := exec.Command(program[0], append(program[1:], "version", "--short")...).Output(); err == nil && !strings.HasPrefix(string(version), "1.") {
			return program
		}
	}
	t.Skip("Compose 2 or later is not installed")
	return nil
}

func composeConfig(t *testing.T, file File) []byte {
	program := composeProgram(t)
	config := exec.Command(program[0], append(program[1:], "-p", "test", "-f", "-", "config", "--format", "json")...)
	var said strings.Builder
	config.Stdin, config.Stderr, config.Env = strings.NewReader(string(file.Text)), &said, secretsEnviron()
	out, err := config.Output()
	if err != nil || said.Len() > 0 {
		t.Fatalf("%v: %s\n%s", err, said.String(), file.Text)
	}
	return out
}

func TestClusterTakesAnAwkwardCommand(t *testing.T) {
	dryRunOnCluster(t, exported(t, awkwardCommand(awkward...), Kubernetes))
}

func TestComposeReadsTheFileAsWeDo(t *testing.T) {
	command := awkwardCommand(awkward...)
	file := exported(t, command, Compose)
	var document composeFile
	if err := json.Unmarshal(composeConfig(t, file), &document); err != nil {
		t.Fatal(err)
	}
	// It prints a file that it could read again.
	args, env := document.launch(func(word string) string { return strings.ReplaceAll(word, "$$", "$") })
	expectDelivered(t, file, command, args, env)
}
