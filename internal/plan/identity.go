package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/spaces"
)

// The keys of an identity that other code reads.
const (
	measureKey     = "measure command"
	gpusKey        = "GPUs"
	loadKey        = "load"
	objectiveKey   = "objective"
	slosKey        = "SLOs"
	guardRailsKey  = "guard rails"
	constraintsKey = "constraints"
	paramKeyPrefix = "space parameter "
)

// identity leaves out what may change freely: the budget, the sampler, timeouts, and the values of secrets.
// Its keys and their texts are part of the store's format.
func (p *Plan) identity(study record.Study) map[string]string {
	identity := map[string]string{
		"engine version": study.Engine,
		"model":          study.Model,
		"command":        shellOf(p.Space),
		objectiveKey:     p.Goal.String(),
		guardRailsKey:    map[bool]string{true: "on", false: "off"}[p.Goal.guardRails],
		"seed":           strconv.FormatUint(study.Seed, 10),
		gpusKey:          p.gpuIdentity(),
		slosKey:          identityOf(p.Goal.SLOs),
		constraintsKey:   joinSorted(p.Space.Constraints()),
	}
	if maps.Copy(identity, p.otherCommands()); p.perGPU {
		identity[loadKey] = "the same for each GPU"
	}
	for _, param := range p.Space.Params {
		description := param.String()
		if param.Default != nil {
			description += ", default " + param.Default.String()
		}
		identity[paramKeyPrefix+param.Name] = description
	}
	if p.Space.Measure != "" {
		// A script can hide a secret in ways that masking would miss, so only its digest is kept.
		digest := sha256.Sum256([]byte(p.Space.Secrets.Masker(nil).Replace(p.Space.Measure)))
		identity[measureKey] = fmt.Sprintf("digest %x", digest[:6])
	} else {
		maps.Copy(identity, p.workloadIdentity())
	}
	maps.DeleteFunc(identity, func(_, text string) bool { return text == "" })
	return identity
}

func shellOf(space *spaces.Space) string {
	command := space.Command
	command.Env = slices.Sorted(slices.Values(command.Env))
	return command.Shell(space.Secrets)
}

func (p *Plan) workloadIdentity() map[string]string {
	load := p.Workload
	load.Timeout, load.Duration, load.File, load.Contents, load.Recording = 0, 0, "", nil, nil
	var fields map[string]json.RawMessage
	encoded, _ := json.Marshal(load) // a plain struct
	_ = json.Unmarshal(encoded, &fields)
	identity := map[string]string{}
	for key, value := range fields {
		identity["workload "+strings.ReplaceAll(key, "_", "-")] = strings.Trim(string(value), `"`)
	}
	if contents := p.Workload.Contents; contents != nil {
		identity["workload file"] = fmt.Sprintf("%d requests with digest %.12s", contents.Requests, contents.Digest)
	}
	if recording := p.Workload.Recording; recording != nil {
		identity["workload file"] = fmt.Sprintf("a recording with digest %.6x", sha256.Sum256(recording.Text()))
	}
	if p.Workload.Duration > 0 {
		identity["workload duration"] = p.Workload.Duration.String()
	}
	return identity
}

func identityOf(slos []objectives.SLO) string {
	var texts []string
	for _, slo := range slos {
		texts = append(texts, fmt.Sprintf("%s %s %.12g", slo.Metric, slo.Op, slo.Limit))
	}
	return joinSorted(texts)
}

func joinSorted(texts []string) string {
	return strings.Join(slices.Sorted(slices.Values(texts)), "; ")
}

// hideStoredSecrets lets a study resume whose extra-body was stored as it was written.
func hideStoredSecrets(identity map[string]string) {
	const key = "workload extra-body"
	var spec workload.Spec
	if json.Unmarshal([]byte(`"`+identity[key]+`"`), &spec.ExtraBody) == nil && spec.ExtraBody != "" {
		encoded, _ := json.Marshal(spec.Hidden(spaces.Secrets{}).ExtraBody) // any string will do
		identity[key] = strings.Trim(string(encoded), `"`)
	}
}

// hideInStoredCommand lets a study resume whose model or command holds a secret that was not recognized when it was stored.
func hideInStoredCommand(identity map[string]string, secrets spaces.Secrets) {
	var environ []string
	for name, value := range secrets {
		environ = append(environ, name+"="+value)
	}
	if model := identity["model"]; model != "" {
		identity["model"] = spaces.Secrets{}.Hide(model)
	}
	if stored, err := spaces.FromCommand("", identity["command"], environ); err == nil &&
		slices.ContainsFunc(slices.Collect(maps.Keys(stored.Secrets)), func(name string) bool { return !strings.Contains(identity["command"], "${"+name+"}") }) {
		identity["command"] = stored.Command.Shell(stored.Secrets)
	}
}
