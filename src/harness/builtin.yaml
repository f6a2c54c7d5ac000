# The built-in harnesses, with the CLIs in the order that `auto` tries them. docs/harnesses.md gives the reasons for the flags.
harnesses:
  claude:
    command: [claude]
    format: claude
    args:
      always:
        - -p
        - --output-format
        - stream-json
        - --verbose
        - &no-hooks '{{#if guarded}}--settings={"disableAllHooks":true}{{/if}}'
      model: [--model, "{{model}}"]
      effort: [--effort, '{{#if (eq effort "minimal")}}low{{else}}{{effort}}{{/if}}']
      read: ["--tools=Read,Glob,Grep", --strict-mcp-config]
      write:
        - --permission-mode
        - acceptEdits
        - --allowedTools=Bash,WebFetch,WebSearch
        - &stay-in-the-call --disallowedTools=EnterWorktree,Agent(isolation:worktree),ScheduleWakeup,CronCreate
      full: [--permission-mode, bypassPermissions, *stay-in-the-call]
      resume: [--resume, "{{session}}"]
    env:
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1"
      CLAUDE_CODE_DISABLE_FILE_MENTIONS: "{{#if guarded}}1{{/if}}"
    tmux:
      args:
        always: [*no-hooks]
        model: [--model, "{{model}}"]
        effort: [--effort, '{{#if (eq effort "minimal")}}low{{else}}{{effort}}{{/if}}']
        read: ["--tools=Read,Glob,Grep,Write", --strict-mcp-config, --permission-mode, dontAsk, "--allowedTools=Edit(/{{answer_file}})"]
        write: [--permission-mode, acceptEdits, "--allowedTools=Bash,WebFetch,WebSearch", *stay-in-the-call]
        full: [--permission-mode, bypassPermissions, *stay-in-the-call]
        last: ["{{prompt}}"]
      prompts:
        - { match: '❯ (\d\. )?No, exit', keys: Down }
        - { match: '❯ (\d\. )?Yes, I (trust|accept)', keys: Enter }
        - { match: 'use this API key(?s:.*)❯ (\d\. )?No', keys: Up }
        - { match: 'use this API key(?s:.*)❯ (\d\. )?Yes', keys: Enter }
        - { match: 'Do you want to (?s:.*)❯ 1\. Yes', keys: Enter, read_keys: Escape }
      errors: ['API Error.*', '.*(hit your .{0,20}limit|limit reached|out of extra usage).*', 'Not logged in.*', '.*Please run /login', 'Credit balance is too low', ".*issue with the selected model.*"]
    api_key_env: ANTHROPIC_API_KEY
    version_args: [--version]
    login_args: [auth, status]
    open_args: [--resume]
    sandbox:
      hosts: [api.anthropic.com, claude.ai, platform.claude.com]
      quiet_hosts: [downloads.claude.ai, "*.datadoghq.com", "*.sentry.io"]
      login:
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/.credentials.json
      state:
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/projects/
      settings:
        - ${CLAUDE_CONFIG_DIR:-~}/.claude.json
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/CLAUDE.md
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/agents
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/commands
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/hooks
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/output-styles
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/plugins
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/rules
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/skills
      env: [ANTHROPIC_*, CLAUDE_*, DISABLE_AUTOUPDATER, DISABLE_TELEMETRY]
      url_env: [ANTHROPIC_BASE_URL]
      url_files:
        - ${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json
    install: npm install -g @anthropic-ai/claude-code
    login: run `claude` and log in, or set ANTHROPIC_API_KEY

  codex:
    command: [codex]
    format: codex
    args:
      # A login shell's profile may replace PATH, as Debian's does, which would lose `workspace.path`.
      always: [exec, --json, -c, approval_policy=never, -c, allow_login_shell=false, --skip-git-repo-check, -C, "{{dir}}"]
      model: [-m, "{{model}}"]
      effort: [-c, 'model_reasoning_effort={{#if (eq effort "max")}}xhigh{{else}}{{effort}}{{/if}}']
      # codex's own sandbox cannot start inside flow's.
      read: [-s, "{{#if sandboxed}}danger-full-access{{else}}read-only{{/if}}"]
      write: [-s, "{{#if sandboxed}}danger-full-access{{else}}workspace-write{{/if}}", -c, sandbox_workspace_write.network_access=true]
      full: [-s, danger-full-access]
      resume: [resume, "{{session}}"]
      last: ["-"]
    tmux:
      args:
        always: [-c, approval_policy=never, -c, allow_login_shell=false]
        model: [-m, "{{model}}"]
        effort: [-c, 'model_reasoning_effort={{#if (eq effort "max")}}xhigh{{else}}{{effort}}{{/if}}']
        write: [-s, workspace-write, -c, sandbox_workspace_write.network_access=true]
        full: [-s, danger-full-access]
        last: ["{{prompt}}"]
      prompts:
        - { match: '› 1\. Trust and continue', keys: Enter }
      errors: ['^\W*■ .*', '.*hit your usage limit.*', 'unexpected status \d+.*']
    api_key_env: CODEX_API_KEY
    version_args: [--version]
    login_args: [login, status]
    open_args: [resume]
    sandbox:
      hosts: [api.openai.com, auth.openai.com, chatgpt.com]
      quiet_hosts: [ab.chatgpt.com, github.com, api.github.com]
      login:
        - ${CODEX_HOME:-~/.codex}/auth.json
      state:
        - ${CODEX_HOME:-~/.codex}/sessions/
      settings:
        - ${CODEX_HOME:-~/.codex}/AGENTS.md
        - ${CODEX_HOME:-~/.codex}/AGENTS.override.md
        - ${CODEX_HOME:-~/.codex}/agents
        - ${CODEX_HOME:-~/.codex}/hooks.json
        - ${CODEX_HOME:-~/.codex}/rules
        - ${CODEX_HOME:-~/.codex}/skills
        - ~/.agents/skills
      env: [CODEX_*, OPENAI_*]
      # Only older releases read this variable.
      url_env: [OPENAI_BASE_URL]
      url_files:
        - ${CODEX_HOME:-~/.codex}/config.toml
    install: npm install -g @openai/codex
    login: run `codex login`

  gemini:
    command: [gemini]
    format: gemini
    args:
      always: [--skip-trust, -o, stream-json]
      model: [-m, "{{model}}"]
      read: [--approval-mode, default, --policy, "{{files}}/read-only.toml"]
      write: [--approval-mode, yolo]
      full: [--approval-mode, yolo]
      resume: [--resume, "{{session}}"]
    files:
      read-only.toml: |
        [[rule]]
        toolName = ["enter_plan_mode", "exit_plan_mode", "write_file", "replace", "run_shell_command", "invoke_agent"]
        decision = "deny"
        priority = 999
    api_key_env: GEMINI_API_KEY
    version_args: [--version]
    open_args: [--resume]
    sandbox:
      hosts: [generativelanguage.googleapis.com, cloudcode-pa.googleapis.com, oauth2.googleapis.com, www.googleapis.com]
      quiet_hosts: [play.googleapis.com]
      login:
        - ${GEMINI_CLI_HOME:-~}/.gemini/oauth_creds.json
        - ${GEMINI_CLI_HOME:-~}/.gemini/google_accounts.json
      state:
        - ${GEMINI_CLI_HOME:-~}/.gemini/tmp/
        - ${GEMINI_CLI_HOME:-~}/.gemini/gemini-credentials.json
      settings:
        - ${GEMINI_CLI_HOME:-~}/.gemini/GEMINI.md
        - ${GEMINI_CLI_HOME:-~}/.gemini/acknowledgments
        - ${GEMINI_CLI_HOME:-~}/.gemini/agents
        - ${GEMINI_CLI_HOME:-~}/.gemini/commands
        - ${GEMINI_CLI_HOME:-~}/.gemini/extensions
        - ${GEMINI_CLI_HOME:-~}/.gemini/policies
        - ${GEMINI_CLI_HOME:-~}/.gemini/settings.json
        - ${GEMINI_CLI_HOME:-~}/.gemini/skills
        - ${GEMINI_CLI_HOME:-~}/.gemini/tmp/bin/
        - ${GEMINI_CLI_HOME:-~}/.gemini/trustedFolders.json
        - ~/.agents/skills
      env: [GEMINI_*, GOOGLE_API_KEY, GOOGLE_CLOUD_*, GOOGLE_GENAI_*]
      url_env: [GOOGLE_GEMINI_BASE_URL, GOOGLE_VERTEX_BASE_URL, CODE_ASSIST_ENDPOINT]
      url_files:
        - ${GEMINI_CLI_HOME:-~}/.gemini/.env
    install: npm install -g @google/gemini-cli
    login: run `gemini` and log in, or set GEMINI_API_KEY

  opencode:
    command: [opencode]
    format: opencode
    args:
      always: [run, --format, json, --print-logs, --log-level, ERROR, --dir, "{{dir}}"]
      model: [-m, "{{model}}"]
      effort: [--variant, "{{effort}}"]
      full: [--auto]
      fresh: [--title, flow]
      resume: [--session, "{{session}}"]
    env:
      OPENCODE_PERMISSION: '{{#if (eq access "read")}}{"edit":"deny","bash":"deny"}{{/if}}'
    version_args: [--version]
    open_args: [--session]
    sandbox:
      hosts:
        - opencode.ai
        - models.opencode.ai
        - models.dev
        - api.anthropic.com
        - api.openai.com
        - auth.openai.com
        - generativelanguage.googleapis.com
        - openrouter.ai
      quiet_hosts: [registry.npmjs.org]
      state:
        - ${XDG_DATA_HOME:-~/.local/share}/opencode/
      scratch:
        - ${XDG_DATA_HOME:-~/.local/share}/opencode/bin/
        - ${XDG_DATA_HOME:-~/.local/share}/opencode/repos/
        - ${XDG_DATA_HOME:-~/.local/share}/opencode/snapshot/
        - ${XDG_DATA_HOME:-~/.local/share}/opencode/worktree/
      settings:
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/AGENTS.md
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/agent
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/agents
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/command
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/commands
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/node_modules
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/package.json
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/plugin
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/plugins
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/skill
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/skills
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/tool
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/tools
        - ~/.agents/skills
      env:
        - OPENCODE_*
        - XDG_CONFIG_HOME
        - XDG_DATA_HOME
        - ANTHROPIC_API_KEY
        - OPENAI_API_KEY
        - OPENROUTER_API_KEY
        - GEMINI_API_KEY
        - GOOGLE_GENERATIVE_AI_API_KEY
      url_env: [OPENCODE_MODELS_URL, ANTHROPIC_BASE_URL, OPENAI_BASE_URL]
      url_files:
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/config.json
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json
        - ${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc
    install: npm install -g opencode-ai
    login: run `opencode auth login`

  kimi:
    command: [kimi]
    format: kimi
    args:
      always: [--output-format, stream-json]
      model: [-m, "{{model}}"]
      fresh: ['{{#if (eq access "read")}}--agent-file={{files}}/read-only.md{{/if}}']
      resume: [--session, "{{session}}"]
      last: [-p, "{{prompt}}"]
    env:
      KIMI_MODEL_THINKING_EFFORT: "{{effort}}"
    files:
      read-only.md: |
        ---
        name: read-only
        description: Reads the project and changes nothing
        tools: [Read, Glob, Grep]
        ---
        ${base_prompt}
    version_args: [--version]
    open_args: [--session]
    sandbox:
      hosts: [api.kimi.com, auth.kimi.com, api.kimi.ai, auth.kimi.ai, api.moonshot.ai, api.moonshot.cn]
      quiet_hosts: [code.kimi.com, code.kimi.ai, telemetry-logs.kimi.com, telemetry-logs.kimi.ai]
      state:
        - ${KIMI_CODE_HOME:-~/.kimi-code}/sessions/
        - ${KIMI_CODE_HOME:-~/.kimi-code}/credentials/
        - ${KIMI_CODE_HOME:-~/.kimi-code}/oauth/
      settings:
        - ${KIMI_CODE_HOME:-~/.kimi-code}/AGENTS.md
        - ${KIMI_CODE_HOME:-~/.kimi-code}/SYSTEM.md
        - ${KIMI_CODE_HOME:-~/.kimi-code}/agents
        - ${KIMI_CODE_HOME:-~/.kimi-code}/bin
        - ${KIMI_CODE_HOME:-~/.kimi-code}/device_id
        - ${KIMI_CODE_HOME:-~/.kimi-code}/mcp.json
        - ${KIMI_CODE_HOME:-~/.kimi-code}/plugins
        - ${KIMI_CODE_HOME:-~/.kimi-code}/region
        - ${KIMI_CODE_HOME:-~/.kimi-code}/skills
        - ~/.agents
      env: [KIMI_*]
      url_env: [KIMI_BASE_URL, KIMI_CODE_BASE_URL, KIMI_MODEL_BASE_URL, KIMI_CODE_OAUTH_HOST, KIMI_OAUTH_HOST]
      url_files:
        - ${KIMI_CODE_HOME:-~/.kimi-code}/config.toml
    install: npm install -g @moonshot-ai/kimi-code
    login: run `kimi login`

  pi:
    command: [pi]
    format: pi
    args:
      always: [-p, --mode, json]
      model: [--model, "{{model}}"]
      effort: [--thinking, '{{#if (eq effort "max")}}xhigh{{else}}{{effort}}{{/if}}']
      read: [--tools, "read,grep,find,ls"]
      resume: [--session, "{{session}}"]
    version_args: [--version]
    open_args: [--session]
    sandbox:
      hosts:
        - api.anthropic.com
        - platform.claude.com
        - api.openai.com
        - auth.openai.com
        - chatgpt.com
        - generativelanguage.googleapis.com
        - oauth2.googleapis.com
        - openrouter.ai
      login:
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/auth.json
      state:
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/sessions/
      settings:
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/AGENTS.md
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/APPEND_SYSTEM.md
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/SYSTEM.md
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/bin
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/extensions
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/git
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/mcp.json
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/npm
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/prompts
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/settings.json
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/skills
        - ~/.agents/skills
      env:
        - PI_*
        - ANTHROPIC_AUTH_TOKEN
        - ANTHROPIC_OAUTH_TOKEN
        - ANTHROPIC_API_KEY
        - OPENAI_API_KEY
        - OPENROUTER_API_KEY
        - GEMINI_API_KEY
      url_files:
        - ${PI_CODING_AGENT_DIR:-~/.pi/agent}/models.json
    install: npm install -g @earendil-works/pi-coding-agent
    login: run `pi` and use /login, or set your provider's API key

  openrouter: { url: "https://openrouter.ai/api/v1", api_key_env: OPENROUTER_API_KEY }
  openai: { url: "https://api.openai.com/v1", api_key_env: OPENAI_API_KEY }
  ollama: { url: "http://127.0.0.1:11434/v1" }
