package plan

import (
	"cmp"
	"slices"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/objectives"
	"autotune/spaces"
)

// Launch is one command to start and measure.
type Launch struct {
	Config  spaces.Config
	Command spaces.Command
	Context int // the lowered context length, or 0

	Phase  record.Phase
	Role   *record.Role // in a confirmation
	Stress bool         // stress tests follow the measurement

	// The two sides of a comparison each have their own, as do a space's engines and checkpoints.
	Space  *spaces.Space
	Engine *engine.Installed
}

// Launch renders a configuration. A context above 0 replaces the command's.
func (p *Plan) Launch(phase record.Phase, config spaces.Config, context int) Launch {
	i, own := p.Space.Select(config)
	side := p.sides()[i]
	launch := p.asJoined(i, Launch{Phase: phase, Command: side.Space.Render(side.Dialect(), own), Space: side.Space, Engine: side.Engine})
	launch.Config = config
	return launch.WithContext(context)
}

// Dialect is a nil interface when there is no engine.
func (p *Plan) Dialect() spaces.Dialect {
	if p.Engine == nil {
		return nil
	}
	return p.Engine
}

// baseline is the user's command as it stands.
func (p *Plan) baseline() Launch {
	command, config := p.Space.Baseline(p.Dialect())
	guessed := slices.ContainsFunc(p.Space.Params, func(param *spaces.Param) bool { return param.Default == nil })
	if _, allowed := p.Space.Resolve(config); p.Engine == nil && guessed && !allowed {
		// Values that we chose in the user's place must meet the user's constraints.
		if other, err := p.anyAllowed(); err == nil {
			return p.Launch(record.PhaseBaseline, other, 0)
		}
	}
	return Launch{Phase: record.PhaseBaseline, Config: config, Command: command, Space: p.Space, Engine: p.Engine}
}

// WithContext lowers the context length, unless tokens is 0.
func (l Launch) WithContext(tokens int) Launch {
	if tokens > 0 {
		l.Context, l.Command = tokens, l.Engine.WithContext(l.Command, tokens)
	}
	return l
}

// Shell is the command as the user would launch it, or empty where there is no server.
func (l Launch) Shell() string {
	if l.Engine == nil {
		return ""
	}
	return l.Engine.ForUser(l.Command).Shell(l.Space.Secrets)
}

// String is the command or, where there is no server, the settings.
func (l Launch) String() string { return cmp.Or(l.Shell(), l.Config.String()) }

// Request asks for any worker that can run the launch.
func (l Launch) Request() worker.Request { return worker.Request{Engine: l.Engine, Command: l.Command} }

// Configuration is the launch with its readings, as a result shows it.
func (l Launch) Configuration(metrics objectives.Metrics) record.Configuration {
	return record.Configuration{Params: l.Config, Command: l.Shell(), Metrics: metrics}
}
