//! The HTTP, ACP and tmux transports, against stand-ins. `real_clis` tests them against real CLIs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::helpers::{state_contains, timestamp};
use crate::support::*;

/// The start of a streamed response, whose reply so far is `Hel`.
const STREAM_START: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n\
    : ping\n\ndata: {\"choices\":[{\"delta\":{\"content\":\"Hel\"}}]}\n\n";
/// The rest of a streamed response, which completes the reply `Hello` and gives its usage.
const STREAM_END: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"lo\"},\"finish_reason\":\"stop\"}]}\n\n\
    data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":2,\"cost\":0.5}}\n\ndata: [DONE]\n\n";

/// Reads one HTTP request, and gives its head and body on one line.
fn read_request(stream: &mut impl BufRead) -> String {
    let head: Vec<_> = stream
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).unwrap();
    format!("{} {}\n", head.join(" "), String::from_utf8_lossy(&body))
}

/// Starts a server that notes each request, and gives the responses in turn once the sign `go` is
/// there. Gives the YAML that defines the harness `local` for it.
fn serve(project: &Project, responses: &[&str]) -> String {
    let responses: Vec<_> = responses.iter().map(|text| text.to_string()).collect();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let notes = project.notes.clone();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (response, stream) in responses.into_iter().zip(listener.incoming()) {
            let mut stream = BufReader::new(stream.unwrap());
            let request = read_request(&mut stream);
            let mut log = std::fs::File::options()
                .append(true)
                .create(true)
                .open(notes.join("requests"))
                .unwrap();
            log.write_all(request.as_bytes()).unwrap();
            wait_until("the sign to answer", || notes.join("go").exists());
            stream.into_inner().write_all(response.as_bytes()).unwrap();
        }
    });
    format!(
        r#"
harnesses:
  local:
    url: '{url}'
    api_key_env: KEY
"#
    )
}

const ONE_PROMPT: &str = r#"
phases:
  a:
    agent: 'local:m:high'
    prompt: the-prompt
"#;

/// Starts flow with the harness's API key in its environment.
fn with_key(project: &Project, args: &[&str]) -> Running {
    Running::start(
        project
            .command(FLOW)
            .args(args)
            .env("KEY", "sk-very-private"),
    )
}

/// Runs one prompt against a server with these responses, and expects flow to exit with `code`.
fn run_against(responses: &[&str], code: i32) -> (Project, Value) {
    let project = Project::new();
    project.sign("go");
    project.workflow(&(serve(&project, responses) + ONE_PROMPT));
    let run = with_key(&project, &["run", "--json"])
        .finish()
        .exits(code)
        .json();
    (project, run)
}

#[test]
fn a_streamed_reply_comes_with_its_usage_and_cost() {
    let (project, run) = run_against(&[&format!("{STREAM_START}{STREAM_END}")], 0);
    assert_eq!(run["phases"]["a"]["output"], "Hello");
    assert_eq!(run["cost_usd"], 0.5);
    for words in [
        "POST /v1/chat/completions",
        "Bearer sk-very-private",
        "the-prompt",
        r#""reasoning_effort":"high""#,
    ] {
        assert_has(project.note("requests"), words);
    }
}

#[test]
fn a_run_whose_api_key_is_not_set_is_refused() {
    let project = Project::new();
    project.workflow(&(serve(&project, &[]) + ONE_PROMPT));
    project.flow(&["run"]).exits(2).says("set KEY");
}

#[test]
fn a_cut_stream_and_an_error_inside_one_are_never_answers() {
    let error = format!(
        "{STREAM_START}data: {{\"error\":{{\"code\":502,\"message\":\"upstream fell over\"}}}}\n\n{STREAM_END}"
    );
    let (_, run) = run_against(
        &[STREAM_START, &error, &format!("{STREAM_START}{STREAM_END}")],
        0,
    );
    assert_eq!(run["calls"], 3);
    assert_eq!(run["phases"]["a"]["output"], "Hello");
}

#[test]
fn a_reply_that_ran_into_the_length_limit_is_no_answer() {
    let (_, run) = run_against(
        &[&format!(
            "{STREAM_START}{}",
            STREAM_END.replace("stop", "length")
        )],
        1,
    );
    assert_has(&run["phases"]["a"]["error"], "cut short");
}

#[test]
fn retry_after_is_heeded() {
    let (project, _) = run_against(
        &[
            "HTTP/1.1 429 Slow\r\nretry-after: 2\r\n\r\n",
            &format!("{STREAM_START}{STREAM_END}"),
        ],
        0,
    );
    let calls = project.flow(&["logs", "--json"]).json();
    let started = |call: usize| timestamp(&calls[call]["started_at"]);
    assert!(started(1).duration_since(started(0)).as_secs() >= 2);
}

#[test]
fn a_long_retry_after_starts_a_cool_down() {
    let (_, run) = run_against(&["HTTP/1.1 429 Slow\r\nretry-after: 200000\r\n\r\n"], 1);
    assert_has(&run["phases"]["a"]["error"], "cooling down until");
}

#[test]
fn a_key_that_the_server_quotes_reaches_no_log_or_journal() {
    let (project, run) = run_against(
        &["HTTP/1.1 401 No\r\n\r\n{\"error\":{\"message\":\"sk-very-private is wrong\"}}"],
        1,
    );
    assert_has(
        &run["phases"]["a"]["error"],
        "auth: HTTP 401: [key] is wrong. To fix it: check the key in KEY",
    );
    assert!(!state_contains(&project, "sk-very-private"));
}

#[test]
fn an_http_call_survives_the_engines_death() {
    let project = Project::new();
    let response = format!("{STREAM_START}{STREAM_END}");
    project.workflow(&(serve(&project, &[&response, &response]) + ONE_PROMPT));
    let running = with_key(&project, &["run"]);
    project.await_lines("requests", 1);
    running.signal(libc::SIGKILL);
    project.sign("go");
    let run = with_key(&project, &["resume", "--json"])
        .finish()
        .exits(0)
        .json();
    assert_eq!(run["phases"]["a"]["output"], "Hello");
    assert_eq!(project.lines("requests").len(), 1);
}

#[test]
fn a_note_ends_an_http_call_and_goes_in_the_next_request() {
    let project = Project::new();
    let response = format!("{STREAM_START}{STREAM_END}");
    project.workflow(&(serve(&project, &["", &response]) + ONE_PROMPT));
    let running = with_key(&project, &["run"]);
    project.await_lines("requests", 1);
    project.flow(&["tell", "--now", "the-note"]).exits(0);
    wait_until("the next call", || running.stderr().contains("with 1 note"));
    project.sign("go");
    running.finish().exits(0);
    assert_has(&project.lines("requests")[1], "the-prompt");
    assert_has(&project.lines("requests")[1], "the-note");
}

#[test]
fn a_seat_with_no_tools_has_no_answer_to_a_long_diff() {
    let project = Project::new();
    let phases = r#"
phases:
  w:
    run: 'yes | head -n 90000 > big || true'
  r:
    needs: w
    review:
      candidates: 'local:m'
"#;
    project.workflow(&(serve(&project, &[]) + phases));
    with_key(&project, &["run"])
        .finish()
        .exits(1)
        .says("inconclusive")
        .says("no tools");
}

/// An ACP agent that asks for permission to edit, and replies with how its session began and the
/// answer.
const ACP_AGENT: &str = r#"
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { printf '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"%s"}}}}\n' "$1"; }
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
  case $line in
    *'"initialize"'*) reply '{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}' ;;
    *session/new*) began=new; reply '{"sessionId":"s"}' ;;
    *session/load*) began=loaded; say history; reply '{}' ;;
    *session/prompt*)
      echo '{"jsonrpc":"2.0","id":99,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t","title":"Edit f","kind":"edit"},"options":[{"optionId":"granted","name":"a","kind":"allow_once"},{"optionId":"refused","name":"r","kind":"reject_once"}]}}'
      read -r answer
      say "$began, "; say "$(echo "$answer" | sed 's/.*"optionId":"\([a-z]*\)".*/\1/')"
      reply '{"stopReason":"end_turn"}' ;;
  esac
done"#;

#[test]
fn acp_continues_conversations_and_answers_permission_requests_by_access() {
    let project = Project::new();
    let workflow = r#"
harnesses:
  it:
    command: [acp-agent]
    format: acp
phases:
  write:
    agent: it
    prompt: x
  read:
    needs: write
    continue: write
    agent:
      model: it
      access: read
    prompt: x
"#;
    let run = project.program("acp-agent", ACP_AGENT).run(workflow, 0);
    assert_eq!(run["phases"]["write"]["output"], "new, granted");
    assert_eq!(run["phases"]["read"]["output"], "loaded, refused");
    project.flow(&["view"]).says("denied Edit f");
}

#[test]
fn an_acp_agent_that_exits_at_once_fails_with_the_class_of_its_error() {
    let project = Project::new();
    project.program("dies", "echo 'Not logged in' >&2; exit 1");
    let workflow = r#"
harnesses:
  dies:
    command: [dies]
    format: acp
phases:
  dies:
    agent: dies
    prompt: x
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["dies"]["error"], "auth");
}

#[test]
fn tmux_is_refused_where_the_cli_cannot_be_held_to_read_access() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    review:
      candidates:
        - model: codex
          transport: tmux
"#;
    project
        .workflow(workflow)
        .flow(&["validate"])
        .exits(2)
        .says("`access: read`");
}

#[test]
fn tmux_is_refused_for_a_harness_with_no_tmux_settings() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    prompt: x
    agent:
      model: pi
      transport: tmux
"#;
    project
        .workflow(workflow)
        .flow(&["validate"])
        .exits(2)
        .says("`tmux.args`");
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_prompts_are_answered_and_errors_are_seen() {
    let project = Project::new();
    project.real_tool("tmux");
    let script = r#"prompt=$(cat "$1")
        echo 'Trust this folder?'
        read -r trust
        printf '\033[2J'
        case $prompt in
          limit*) echo 'ERROR: usage limit reached, reset in 3 days' ;;
          crash*) echo 'error: unknown option --x'; exit 1 ;;
          *) touch made; printf 'half' > "$FLOW_ANSWER_FILE"; sleep 1; printf 'said %s\n## DONE\n' "$trust" > "$FLOW_ANSWER_FILE" ;;
        esac; await never"#;
    let workflow = r#"
harnesses:
  tui:
    command: [tui, "{{prompt_file}}"]
    transport: tmux
    tmux:
      prompts:
        - match: trust this
          keys: [sure, Enter]
      errors: "^ERROR.*"
defaults:
  agent: tui
phases:
  work:
    prompt: x
  crash:
    prompt: crash
  limit:
    needs: [work, crash]
    if_needs: ended
    prompt: limit
"#;
    project.program("tui", script).workflow(workflow);
    let run = project
        .flow(&["run", "--json"])
        .exits(1)
        .says("tmux -S ")
        .json();
    assert_eq!(run["phases"]["work"]["output"], "said sure");
    assert_eq!(project.files(&run["branch"]), ["made"]);
    assert_has(
        &run["phases"]["crash"]["error"],
        "setup: it exited without writing its answer",
    );
    assert_has(&run["phases"]["limit"]["error"], "quota");
    assert!(project.processes().is_empty());
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_a_note_ends_the_call_and_the_next_has_its_task_and_its_files() {
    let project = Project::new();
    project.real_tool("tmux");
    let script = r#"case $(cat "$1") in
          *the-prompt*the-note*) touch noted; printf 'Done.\n## DONE\n' >"$FLOW_ANSWER_FILE" ;;
          *) touch begun; note held ;;
        esac; await never"#;
    let workflow = r#"
harnesses:
  tui: { command: [tui, "{{prompt_file}}"], transport: tmux, tmux: { errors: "^ERROR.*" } }
phases:
  work: { agent: tui, prompt: the-prompt }
"#;
    project.program("tui", script).workflow(workflow);
    let running = project.spawn(&["run", "--json"]);
    project.await_lines("held", 1);
    project.flow(&["tell", "--now", "the-note"]).exits(0);
    let run = running.finish().exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["begun", "noted"]);
    assert!(project.processes().is_empty());
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_the_last_words_of_a_cli_that_exits_are_never_lost() {
    let project = Project::new();
    project.real_tool("tmux");
    // The flood keeps tmux behind, so that the program has gone before its last line is read.
    project.program(
        "the tui",
        r#"yes | head -n 50000; echo "error: unknown option --$2"; exit 1"#,
    );
    let workflow = r#"
harnesses:
  a: &tui
    command: [the tui, "{{prompt_file}}", "x;"]
    transport: tmux
    tmux: {}
  b: *tui
  c: *tui
phases:
  a:
    agent: a
    prompt: x
  b:
    agent: b
    prompt: x
  c:
    agent: c
    prompt: x
"#;
    let run = project.run(workflow, 1);
    for phase in ["a", "b", "c"] {
        assert_has(
            &run["phases"][phase]["error"],
            "setup: it exited without writing its answer",
        );
    }
    project.flow(&["events"]).says("unknown option --x;");
    assert!(project.processes().is_empty());
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_ctrl_c_reaches_the_cli_alone_and_a_broken_escape_hides_no_exit() {
    let project = Project::new();
    project.real_tool("tmux");
    let script = r#"[ "$(head -c 5 "$1")" = crash ] && { printf 'unknown option\n\033Pq'; exit 1; }
        trap 'sleep 1; printf "interrupted\n## DONE\n" > "$FLOW_ANSWER_FILE"' INT
        echo 'Stop me'
        await never"#;
    let workflow = r#"
harnesses:
  tui:
    command: [tui, "{{prompt_file}}"]
    transport: tmux
    tmux:
      prompts:
        - match: 'stop me\s*\z'
          keys: [C-c]
defaults:
  agent: tui
phases:
  work:
    prompt: x
  crash:
    prompt: crash
"#;
    let run = project.program("tui", script).run(workflow, 1);
    assert_eq!(run["phases"]["work"]["output"], "interrupted");
    assert_has(
        &run["phases"]["crash"]["error"],
        "it exited without writing its answer: unknown option",
    );
    assert!(project.processes().is_empty());
}

#[test]
fn odd_chunks_are_read_and_a_garbled_one_gives_away_no_part_of_the_key() {
    let garbled = format!("{STREAM_START}data: {} sk-very-private\n\n", "x".repeat(88));
    let with_message = STREAM_END.replace(r#""finish"#, r#""message":{"content":"Hello"},"finish"#);
    let (project, run) = run_against(&[&garbled, &format!("{STREAM_START}{with_message}")], 0);
    assert_eq!(run["phases"]["a"]["output"], "Hello");
    project.flow(&["events"]).says("garbled").omits("sk-very");
}

#[test]
fn a_402_with_retry_after_is_tried_again() {
    let (_, run) = run_against(
        &[
            "HTTP/1.1 402 Wait\r\nretry-after: 0\r\n\r\n",
            &format!("{STREAM_START}{STREAM_END}"),
        ],
        0,
    );
    assert_eq!(run["phases"]["a"]["output"], "Hello");
}

#[test]
fn a_403_for_moderation_is_no_answer_and_does_not_blame_the_key() {
    let error =
        json!({ "code": 403, "message": "Refused", "metadata": { "reasons": ["violence"] } });
    let (_, run) = run_against(
        &[&format!(
            "HTTP/1.1 403 No\r\n\r\n{}",
            json!({ "error": error })
        )],
        1,
    );
    assert_eq!(
        run["phases"]["a"]["error"],
        "local:m:high: no_answer: HTTP 403: Refused"
    );
}

#[test]
fn an_account_with_no_credit_is_not_waited_for() {
    let error = json!({
        "type": "insufficient_quota",
        "code": null,
        "message": "You exceeded your current quota",
    });
    let (_, run) = run_against(
        &[&format!(
            "HTTP/1.1 429 No\r\nretry-after: 200000\r\n\r\n{}",
            json!({ "error": error })
        )],
        1,
    );
    assert_has(&run["phases"]["a"]["error"], "auth: ");
    assert_has(&run["phases"]["a"]["error"], "add credit");
}

/// The cost of a call for which a router charges 0.5 and its provider 2. `is_byok` says whether the
/// provider was called with the user's own key.
fn cost_with(is_byok: bool) -> Value {
    let usage =
        format!(r#""cost":0.5,"is_byok":{is_byok},"cost_details":{{"upstream_inference_cost":2}}"#);
    let (_, run) = run_against(
        &[&format!(
            "{STREAM_START}{}",
            STREAM_END.replace(r#""cost":0.5"#, &usage)
        )],
        0,
    );
    run["cost_usd"].clone()
}

#[test]
fn what_a_provider_charges_to_the_users_own_key_is_added_to_the_routers_fee() {
    assert_eq!(cost_with(true), 2.5);
}

#[test]
fn what_a_provider_charges_to_the_router_is_not_counted_twice() {
    assert_eq!(cost_with(false), 0.5);
}

/// The reply of Ollama 0.24.0, with a context of 2,048 tokens, to a prompt of 20,000.
const OLLAMA_REPLY: &str = include_str!("../transcripts/ollama/cut-prompt.sse");
/// That Ollama's list of loaded models.
const OLLAMA_MODELS: &str = include_str!("../transcripts/ollama/ps.json");

/// Sends a prompt of so many lines, of ten tokens each, to an Ollama that reads `tokens_read`.
fn ask_ollama(lines: usize, tokens_read: u32) -> Ran {
    let project = Project::new();
    project.sign("go");
    let reply = OLLAMA_REPLY.replace(
        r#""prompt_tokens":2048"#,
        &format!(r#""prompt_tokens":{tokens_read}"#),
    );
    let responses = [&reply, OLLAMA_MODELS].map(|body| format!("HTTP/1.1 200 OK\r\n\r\n{body}"));
    let prompt: String = (0..lines)
        .map(|line| format!("+line {line} of the change\n"))
        .collect();
    let harness = serve(&project, &[&responses[0], &responses[1]]);
    let quoted_prompt = json!(prompt);
    let workflow = format!(
        r#"
{harness}
phases:
  a:
    agent: 'local:smol'
    prompt: {quoted_prompt}
"#
    );
    project.workflow(&workflow);
    with_key(&project, &["run"]).finish()
}

#[test]
fn a_reply_to_a_prompt_that_ollama_cut_is_no_answer() {
    ask_ollama(2000, 2048)
        .exits(1)
        .says("read only 2048 tokens")
        .says("OLLAMA_CONTEXT_LENGTH");
}

#[test]
fn a_prompt_that_is_only_just_too_long_for_ollama_is_noticed() {
    ask_ollama(230, 2048).exits(1).says("read only 2048 tokens");
}

#[test]
fn a_prompt_that_ollama_cut_to_half_its_context_is_noticed() {
    ask_ollama(230, 1026).exits(1).says("read only 1026 tokens");
}

#[test]
fn a_prompt_that_fits_ollamas_context_is_answered() {
    ask_ollama(200, 1902).exits(0);
}

/// The reply of an agent that announces a tool call in `updates`, and then asks for permission with
/// the call's id alone.
fn answer_to_bare_request(access: &str, updates: &[Value]) -> Value {
    let announce = |update| {
        let params = json!({ "sessionId": "s", "update": update });
        format!(
            "echo '{}';",
            json!({ "jsonrpc": "2.0", "method": "session/update", "params": params })
        )
    };
    let announcements: String = updates.iter().map(announce).collect();
    let agent = ACP_AGENT
        .replace(r#","title":"Edit f","kind":"edit""#, "")
        .replace(
            "*session/prompt*)",
            &format!("*session/prompt*) {announcements}"),
        );
    let workflow = format!(
        r#"
harnesses:
  it:
    command: [acp-agent]
    format: acp
phases:
  a:
    agent:
      model: it
      access: {access}
    prompt: x
"#
    );
    let project = Project::new();
    let run = project.program("acp-agent", &agent).run(&workflow, 0);
    run["phases"]["a"]["output"].clone()
}

fn tool_call(kind: &str) -> Value {
    json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "A tool", "kind": kind })
}

#[test]
fn an_acp_request_with_only_an_id_is_granted_for_a_read() {
    assert_eq!(
        answer_to_bare_request("read", &[tool_call("read")]),
        "new, granted"
    );
}

#[test]
fn an_acp_request_with_only_an_id_is_refused_for_an_edit_outside_the_worktree() {
    let update = json!({
        "sessionUpdate": "tool_call_update",
        "toolCallId": "t",
        "locations": [{ "path": "/elsewhere" }],
    });
    assert_eq!(
        answer_to_bare_request("write", &[tool_call("edit"), update]),
        "new, refused"
    );
}

#[test]
fn an_acp_edit_that_names_its_file_only_in_a_diff_is_held_to_the_worktree() {
    let mut call = tool_call("edit");
    call["content"] = json!([{ "type": "diff", "path": "/elsewhere", "newText": "x" }]);
    assert_eq!(answer_to_bare_request("write", &[call]), "new, refused");
}
