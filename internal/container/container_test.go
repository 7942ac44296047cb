package container

import (
	"reflect"
	"strings"
	"testing"

	"autotune/spaces"
)

func splitWords(text string) spaces.Command { return spaces.Command{Args: strings.Fields(text)} }

func TestHostPathFollowsMounts(t *testing.T) {
	command := splitWords("docker run -v /srv/m:/models:ro -v cache:/cache --mount type=bind,src=/fast,dst=/models/big image")
	for inside, want := range map[string]string{"/models/a": "/srv/m/a", "/models/big/b": "/fast/b", "/modelsx": "", "/cache/c": ""} {
		if got := HostPath(command, inside); got != want {
			t.Errorf("%s is at %q, want %q", inside, got, want)
		}
	}
}

func TestGPURequests(t *testing.T) {
	for options, want := range map[string]GPURequest{
		`--gpus all`:                                   {All: true},
		`--gpus -1`:                                    {All: true},
		`--gpus=count=2`:                               {Count: 2},
		`--gpus "device=2,GPU-a"`:                      {IDs: []string{"2", "GPU-a"}},
		`--gpus '"device=0,1"'`:                        {IDs: []string{"0", "1"}},
		`--gpus 2,driver=nvidia`:                       {Count: 2, Unknown: []string{"driver=nvidia"}},
		`--gpus capabilities=compute`:                  {Count: 1, Unknown: []string{"capabilities=compute"}},
		`--device nvidia.com/gpu=all`:                  {All: true},
		`--device nvidia.com/gpu=1 --device /dev/fuse`: {IDs: []string{"1"}},
	} {
		run, _ := Parse(splitWords("docker run " + options + " image").Args)
		if got, given := run.GPUs(); !given || !reflect.DeepEqual(got, want) {
			t.Errorf("%s asks for %+v, want %+v", options, got, want)
		}
	}
}

func TestClientErrorIsTheFirstErrorOrTheLastLine(t *testing.T) {
	for output, want := range map[string]string{
		"Unable to find image 'x' locally\ndocker: Error response from daemon: denied\n\nRun 'docker run --help' for more": "docker: Error response from daemon: denied",
		"WARNING: Error loading config\ndocker: invalid reference format\nSee 'docker run --help'.\n":                      "docker: invalid reference format",
	} {
		if got := ClientError(output); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
