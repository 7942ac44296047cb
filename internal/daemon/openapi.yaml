openapi: 3.0.3
info:
  title: autotune daemon
  version: "1"
  description: >
    A queue of studies. A space runs commands, so the token allows anything that the daemon's account can do.
    Any request may be refused with 401 (no token), 403 (a foreign Host or Origin) or 413 (a body over 4 MiB).
    Later releases may add keys.
security:
  - token: []
paths:
  /healthz:
    get:
      summary: Whether the daemon is up
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /signin:
    get:
      summary: Go to the queue's page, by way of the sign-in form if need be
      responses:
        "303": {description: Already signed in.}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Exchange the token for a session cookie, which is valid for a week, or until sign-out or until the daemon stops
      security: []
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [token]
              properties:
                token: {type: string}
                next: {type: string, description: The path to go to.}
      responses:
        "303": {description: Signed in.}
        default: {$ref: "#/components/responses/Error"}
  /signout:
    post:
      summary: End the cookie's session
      responses:
        "303": {description: Signed out.}
        default: {$ref: "#/components/responses/Error"}
  /:
    get:
      summary: The dashboard's GPUs and queue
      responses:
        "200": {$ref: "#/components/responses/Page"}
        default: {$ref: "#/components/responses/Error"}
  /studies/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: The dashboard's page of a study
      parameters:
        - {name: have, in: query, schema: {type: string}, description: The version of the results that the page already shows; they are left out while it is current.}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        default: {$ref: "#/components/responses/Error"}
  /studies/{id}/report:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: A study's report, as `autotune report` writes it
      responses:
        "200": {$ref: "#/components/responses/Page"}
        default: {$ref: "#/components/responses/Error"}
  /watches/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: The dashboard's page of a watch
      parameters:
        - $ref: "#/components/parameters/hours"
        - {name: have, in: query, schema: {type: string}, description: The version of the charts that the page already shows; they are left out while it is current.}
      responses:
        "200": {$ref: "#/components/responses/Page"}
        default: {$ref: "#/components/responses/Error"}
  /dashboard.css:
    get:
      summary: The dashboard's style sheet
      responses:
        "200": {description: CSS.}
        default: {$ref: "#/components/responses/Error"}
  /dashboard.js:
    get:
      summary: The dashboard's script
      responses:
        "200": {description: JavaScript.}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      summary: Prometheus metrics
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/openapi.yaml:
    get:
      summary: This description
      responses:
        "200":
          description: OpenAPI 3.0.
          content:
            application/yaml: {schema: {type: object}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/gpus:
    get:
      summary: The machine's GPUs now, and what is using them
      responses:
        "200":
          description: Values that could not be read are omitted.
          content:
            application/json:
              schema:
                type: object
                required: [gpus]
                properties:
                  gpus: {type: array, items: {$ref: "#/components/schemas/GPU"}}
                  notice: {type: string, description: "Why there are no readings, or fewer than usual."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies:
    get:
      summary: Every study, in order of submission
      responses:
        "200":
          description: The queue.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Study"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Check a study and queue it
      description: The check reads the engine's help, which may take a minute. Bad flags or a bad space give 400.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Submission"}
      responses:
        "201": {$ref: "#/components/responses/Study"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: One study
      responses:
        "200": {$ref: "#/components/responses/Study"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies/{id}/trials:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: Its trials, as `autotune trials --json` writes them
      responses:
        "200":
          description: Empty until it has started.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Trial"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies/{id}/trials/{number}/log:
    parameters:
      - $ref: "#/components/parameters/id"
      - {name: number, in: path, required: true, schema: {type: integer, minimum: 1}}
    get:
      summary: The end of a trial's log, with secrets masked
      parameters:
        - {name: bytes, in: query, schema: {type: integer, minimum: 1, maximum: 1048576, default: 65536}}
        - {name: name, in: query, description: By default the first that exists., schema: {type: string, enum: [server, measure]}}
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies/{id}/events:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: The study as it changes
      responses:
        "200":
          description: >
            Server-sent events of the type `study`, whose data is a whole Study: one at once, then one for each change.
            The stream closes when the study has ended.
          content:
            text/event-stream: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies/{id}/pause:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      summary: Stop it until it is resumed. Responds once its server has stopped; 409 if it has ended.
      responses:
        "200": {$ref: "#/components/responses/Study"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies/{id}/resume:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      summary: Return it to its position in the queue; 409 if it has ended, unless it is resumable. A failed study takes its corrected space file; 400 if that is invalid.
      responses:
        "200": {$ref: "#/components/responses/Study"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/studies/{id}/cancel:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      summary: Cancel it permanently and keep its results. Responds once its server has stopped; 409 if it has ended otherwise, unless it is resumable.
      responses:
        "200": {$ref: "#/components/responses/Study"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/watches:
    get:
      summary: Every watch, from the oldest
      responses:
        "200":
          description: The watches.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Watch"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Check a server and a study, and start to watch the server
      description: 400 if a replica's metrics cannot be read, or the study is invalid or could take the server's GPUs. 409 if the server is already watched with this space.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/WatchRequest"}
      responses:
        "201": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/watches/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: One watch
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/watches/{id}/history:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: Its traffic and latency, in at most about 300 points
      parameters: [$ref: "#/components/parameters/hours"]
      responses:
        "200":
          description: From the oldest. There is no point for a time in which the server did not answer.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Point"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/watches/{id}/workload:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: Its busiest recent traffic, as `autotune record` writes it; 404 if there was none
      responses:
        "200":
          description: A file for --workload.
          content:
            application/yaml: {schema: {type: object}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/watches/{id}/stop:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      summary: Stop it permanently, cancel its study if it has one, and keep its history
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    hours: {name: hours, in: query, description: How far back to go., schema: {type: integer, minimum: 1, maximum: 12000, default: 24}}
  responses:
    Watch:
      description: The watch's current state.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Watch"}
    Page:
      description: An HTML page.
      content:
        text/html: {schema: {type: string}}
    Text:
      description: Plain text.
      content:
        text/plain: {schema: {type: string}}
    Study:
      description: The study's current state.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Study"}
    Error:
      description: What went wrong. A 401 is a sign-in form for a client that accepts text/html.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string}
        text/html: {schema: {type: string}}
  schemas:
    Submission:
      type: object
      additionalProperties: false
      required: [args]
      example: {args: [--space, vllm.yaml, --objective, p99-ttft, --model, Qwen/Qwen3-8B, --time, 8h], dir: /srv/tuning}
      properties:
        args: {type: array, items: {type: string}, description: "The study's flags, without --study."}
        dir: {type: string, description: The absolute path of the folder to run in. By default the daemon's working folder.}
        env: {type: object, additionalProperties: {type: string}, description: Overrides variables of the daemon's environment. Never shown again.}
        space_text: {type: string, description: "The contents of the file that --space names, which then need not exist."}
        webhook: {type: string, description: "Gets a POST of {event, text, study} when the study ends. Never shown again."}
        on_end: {type: string, description: "Run by sh -c when the study ends, with the same JSON on standard input."}
    Study:
      type: object
      required: [id, state, folder, dir, space, objective, claims, submitted]
      properties:
        id: {type: string}
        state: {type: string, enum: [queued, running, paused, finished, failed, cancelled, expired]}
        reason: {type: string, description: "Why it waits, or why it ended."}
        resumable: {type: boolean, description: It failed for a cause that can be fixed. Fix the cause and resume it or cancel it.}
        folder: {type: string, description: For --study.}
        dir: {type: string, description: Where it runs.}
        space: {type: string}
        model: {type: string}
        objective: {type: string}
        slos: {type: array, items: {type: string}}
        space_is_copy: {type: boolean, description: "The daemon cannot read the space's file, so a resume takes no correction."}
        note: {type: string, description: "Which space the last resume used, where that is in doubt."}
        claims: {type: array, items: {type: string}, description: "The resources reserved for it while it runs, such as GPU UUIDs."}
        submitted: {type: string, format: date-time}
        started: {type: string, format: date-time}
        deadline: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        progress: {$ref: "#/components/schemas/Progress"}
        activity:
          type: object
          description: What its latest trial is doing.
          required: [trial, phase, stage]
          properties:
            trial: {type: integer}
            phase: {type: string}
            stage: {type: string}
            waits_for: {type: array, items: {type: string}, description: The studies that hold the machine while this trial waits for it.}
        watch:
          type: object
          description: The watch that queued it, if one did.
          required: [id, round, cause]
          properties: {id: {type: string}, round: {type: integer}, cause: {type: string}}
        webhook: {$ref: "#/components/schemas/HookState"}
        on_end: {$ref: "#/components/schemas/HookState"}
    HookState: {type: string, pattern: "^(pending$|done$|skipped$|failed: )", description: Only a watch's study skips its hooks. It does so unless it confirms a gain.}
    WatchRequest:
      type: object
      additionalProperties: false
      required: [urls, args]
      example: {urls: ["http://prod:8000"], hours: "22:00-06:00", args: [--space, my.yaml, --objective, p99-ttft, --gpus, "1"], dir: /srv/tuning}
      properties:
        urls: {type: array, items: {type: string}, minItems: 1, maxItems: 256, description: One for each replica.}
        api_key: {type: string, description: The server's. Never shown again.}
        headers: {type: object, additionalProperties: {type: string}, description: "Sent with each request to the server, by name. Never shown again."}
        hours: {type: string, description: "When studies may run, by the daemon's clock. By default at any time."}
        sustain: {type: string, default: 30m, description: "The longest change that is ignored, from 1s to 6h."}
        gpu: {type: string, description: "The model of the server's GPUs, such as H100, for predictions. By default that of the daemon's machine."}
        args: {type: array, items: {type: string}, description: "Each study's flags, without --study, --until, the workload and its load."}
        dir: {type: string, description: As in a Submission.}
        env: {type: object, additionalProperties: {type: string}, description: As in a Submission.}
        space_text: {type: string, description: As in a Submission.}
        webhook: {type: string, description: "Gets a POST of {event, text, study, command, report, report_markdown} when a study confirms a gain. Never shown again."}
        on_end: {type: string, description: "Run by sh -c when a study confirms a gain, with the same JSON on standard input."}
    Watch:
      type: object
      required: [id, state, urls, space, objective, sustain_seconds, claims, created, rounds]
      properties:
        id: {type: string}
        state: {type: string, enum: [learning, watching, unreachable, stopped, damaged]}
        problem: {type: string, description: "Why the last scrape failed, or why the watch is damaged."}
        warning: {type: string, description: What its studies may share with the server.}
        urls: {type: array, items: {type: string}, description: "Without their users, passwords and queries."}
        engine: {type: string, description: With its version.}
        space: {type: string}
        objective: {type: string}
        slos:
          type: array
          items:
            type: object
            required: [metric, op, limit]
            properties: {metric: {type: string}, op: {type: string}, limit: {type: number}, per_request: {type: boolean}}
        hours: {type: string}
        time_zone: {type: string, description: "The daemon's, by which the hours go."}
        sustain_seconds: {type: number}
        claims: {type: array, items: {type: string}, description: All that its studies may claim.}
        created: {type: string, format: date-time}
        latest: {$ref: "#/components/schemas/Point"}
        headroom:
          type: object
          required: [at, max_rate]
          properties:
            at: {type: string, format: date-time}
            rate: {type: number, description: "Requests a second of one replica, in the busiest recent traffic."}
            max_rate: {type: number, description: The highest rate that is predicted to meet the SLOs.}
            unknown: {type: string, description: "Why there is no prediction, in which case max_rate means nothing."}
        rounds:
          type: array
          description: The last hundred changes, from the oldest, and what was done about each.
          items:
            type: object
            required: [number, at, causes, tune, decision]
            properties:
              number: {type: integer}
              at: {type: string, format: date-time}
              causes: {$ref: "#/components/schemas/Causes"}
              tune: {type: boolean, description: A study is due.}
              decision: {type: string}
              study: {type: string, description: "Its ID, once it is queued."}
              outcome: {type: string, description: "How the study stands, or what it waits for."}
        due: {$ref: "#/components/schemas/Causes"}
    Causes:
      type: array
      description: Changes. Those under a watch's due are in no round yet.
      items:
        type: object
        required: [kind, text]
        properties: {kind: {type: string, enum: [traffic, version, slo]}, text: {type: string}, since: {type: string, format: date-time}}
    Point:
      type: object
      description: One replica's traffic and latency, up to a time. What the engine does not report is omitted.
      required: [time, metrics]
      properties:
        time: {type: string, format: date-time}
        prompt_tokens: {type: number, description: The mean.}
        output_tokens: {type: number, description: The mean.}
        prefix_hit_rate: {type: number}
        metrics: {type: object, additionalProperties: {type: number}, description: Times are milliseconds.}
    Progress:
      type: object
      description: As `autotune status --study FOLDER --json` writes it. Absent until the study has started.
      required: [state, ended, trials]
      properties:
        state: {type: string, enum: [running, finished, interrupted]}
        budget: {type: integer}
        ended: {type: integer, description: Trials that count against the budget.}
        trials: {type: object, additionalProperties: {type: integer}, description: Counts by state.}
        expected_end: {type: string, format: date-time}
        launched: {type: integer, description: "Launches that have ended, confirmation included."}
        launches_left: {type: integer, description: Launches that a running study is still expected to make.}
        best: {$ref: "#/components/schemas/Best"}
    Configuration:
      type: object
      required: [params, command, metrics]
      properties:
        params: {type: object}
        command: {type: string}
        metrics: {type: object, additionalProperties: {type: number}, description: Times are milliseconds.}
    Best:
      description: As `autotune best --json` writes it.
      allOf:
        - $ref: "#/components/schemas/Configuration"
        - type: object
          required: [verdict, baseline, gain]
          properties:
            verdict: {type: string, enum: [improved, keep-baseline, unconfirmed, infeasible]}
            baseline: {$ref: "#/components/schemas/Configuration"}
            gain:
              type: object
              properties: {estimate: {type: number}, low: {type: number}, high: {type: number}}
    Trial:
      allOf:
        - $ref: "#/components/schemas/Configuration"
        - type: object
          required: [number, phase, state, gpus]
          properties:
            number: {type: integer}
            phase: {type: string, enum: [baseline, search, confirm]}
            state: {type: string, enum: [running, ok, failed, stopped, interrupted]}
            gpus: {type: array, items: {type: object, required: [uuid]}}
            failure:
              type: object
              properties: {code: {type: string}, message: {type: string}}
    GPU:
      type: object
      description: As `autotune probe --json` writes it, and what is using it.
      required: [index, uuid]
      properties:
        index: {type: integer}
        uuid: {type: string}
        name: {type: string}
        memory_total_bytes: {type: integer}
        memory_used_bytes: {type: integer}
        utilization: {type: number, description: Percent.}
        study: {type: string, description: The ID of the study that is using it.}
        others: {type: string, description: "Why it is busy, if other processes are using it."}
