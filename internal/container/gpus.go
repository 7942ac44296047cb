package container

import (
	"strconv"
	"strings"
)

// cdiPrefix begins the name of a GPU in the Container Device Interface.
const cdiPrefix = "nvidia.com/gpu="

// GPURequest is the GPUs that a container asks for: all, so many, or these.
type GPURequest struct {
	All     bool
	Count   int
	IDs     []string
	Unknown []string // the other fields of --gpus
}

// RequestsGPUs reports whether the option is part of the [GPURequest].
func (o Option) RequestsGPUs() bool {
	return o.Name == "gpus" || o.Name == "device" && strings.HasPrefix(o.Value, cdiPrefix)
}

// GPUs reads --gpus and the CDI devices, and reports whether the command has either.
func (r Run) GPUs() (request GPURequest, given bool) {
	for _, option := range r.options {
		if !option.RequestsGPUs() {
			continue
		}
		if given = true; option.Name == "gpus" {
			request.read(option.Value)
		} else {
			request.add(strings.TrimPrefix(option.Value, cdiPrefix))
		}
	}
	return request, given
}

// read takes a list with or without the inner quotes that docker wants: a bare word continues the field before it.
func (g *GPURequest) read(fields string) {
	key, sized := "count", false
	for field := range strings.SplitSeq(strings.NewReplacer(`"`, "", "'", "").Replace(fields), ",") {
		value := field
		if before, after, named := strings.Cut(field, "="); named {
			key, value = before, after
		}
		switch count, err := strconv.Atoi(value); {
		case key == "device":
			g.add(value)
		case value == "all" && (key == "count" || field == value), count < 0:
			g.All = true
		case err == nil:
			g.Count = count
		default:
			g.Unknown = append(g.Unknown, field)
			continue
		}
		sized = true
	}
	if !sized {
		g.Count = 1 // as Docker's client has it
	}
}

func (g *GPURequest) add(id string) {
	if id == "all" {
		g.All = true
	} else {
		g.IDs = append(g.IDs, id)
	}
}

// WithGPUs replaces the command's request by one for these devices, in the same form.
func (r Run) WithGPUs(ids []string) Run {
	byCDI := r.Value("gpus") == ""
	r = r.withoutWhere(written.RequestsGPUs)
	if !byCDI {
		return r.With("--gpus", `"device=`+strings.Join(ids, ",")+`"`) // the value is CSV, so a list needs its own quotes
	}
	for _, id := range ids {
		r = r.With("--device", cdiPrefix+id)
	}
	return r
}
