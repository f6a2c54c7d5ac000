//! HTTP, ACP and tmux, against stand-ins. `real_clis` has them against the real things.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

const STREAM: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n: ping\n\ndata: {\"choices\":[{\"delta\":{\"content\":\"Hel\"}}]}\n\n";
const END: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"lo\"},\"finish_reason\":\"stop\"}]}\n\n\
    data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":2,\"cost\":0.5}}\n\ndata: [DONE]\n\n";

/// Gives the responses in turn, each once the sign `go` is there, and notes the requests. Returns a workflow that uses it.
fn serve(project: &Project, responses: Vec<String>) -> String {
    let (listener, notes) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        project.notes.clone(),
    );
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (response, stream) in responses.into_iter().zip(listener.incoming()) {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> = stream
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let mut body = vec![
                0;
                head.iter()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                    .unwrap()
            ];
            stream.read_exact(&mut body).unwrap();
            let mut log = std::fs::File::options()
                .append(true)
                .create(true)
                .open(notes.join("requests"))
                .unwrap();
            log.write_all(
                format!("{} {}\n", head.join(" "), String::from_utf8_lossy(&body)).as_bytes(),
            )
            .unwrap();
            wait_until("the sign to answer", || notes.join("go").exists());
            stream.into_inner().write_all(response.as_bytes()).unwrap();
        }
    });
    format!(
        "harnesses: {{local: {{url: '{url}', api_key_env: KEY}}}}\nphases: {{a: {{agent: 'local:m:high', prompt: the-prompt}}}}"
    )
}

fn with_key(project: &Project, args: &[&str]) -> Running {
    Running::start(
        project
            .command(FLOW)
            .args(args)
            .env("KEY", "sk-very-private"),
    )
}

fn ask(responses: &[&str], code: i32) -> (Project, serde_json::Value) {
    let project = Project::new();
    project.sign("go");
    project.workflow(&serve(
        &project,
        responses
            .iter()
            .map(|response| (*response).to_owned())
            .collect(),
    ));
    let run = with_key(&project, &["run", "--json"])
        .finish()
        .exits(code)
        .json();
    (project, run)
}

#[test]
fn a_streamed_reply_comes_with_its_usage_and_cost() {
    let (project, run) = ask(&[&format!("{STREAM}{END}")], 0);
    assert_eq!(
        (&run["phases"]["a"]["output"], &run["cost_usd"]),
        (&json!("Hello"), &json!(0.5))
    );
    for words in [
        "POST /v1/chat/completions",
        "Bearer sk-very-private",
        "the-prompt",
        r#""reasoning_effort":"high""#,
    ] {
        assert_has(project.note("requests"), words);
    }
    project.flow(&["run"]).exits(2).says("set KEY");
}

#[test]
fn a_cut_stream_and_an_error_inside_one_are_never_answers() {
    let error = format!(
        "{STREAM}data: {{\"error\":{{\"code\":502,\"message\":\"upstream fell over\"}}}}\n\n{END}"
    );
    let (_, run) = ask(&[STREAM, &error, &format!("{STREAM}{END}")], 0);
    assert_eq!(
        (&run["calls"], &run["phases"]["a"]["output"]),
        (&json!(3), &json!("Hello"))
    );
    let (_, run) = ask(&[&format!("{STREAM}{}", END.replace("stop", "length"))], 1);
    assert_has(&run["phases"]["a"]["error"], "cut short");
}

#[test]
fn retry_after_is_heeded_and_a_long_one_is_a_limit() {
    let (project, _) = ask(
        &[
            "HTTP/1.1 429 Slow\r\nretry-after: 2\r\n\r\n",
            &format!("{STREAM}{END}"),
        ],
        0,
    );
    let calls = project.flow(&["logs", "--json"]).json();
    let started = |call: usize| {
        calls[call]["started_at"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert!(started(1).duration_since(started(0)).as_secs() >= 2);
    let (_, run) = ask(&["HTTP/1.1 429 Slow\r\nretry-after: 200000\r\n\r\n"], 1);
    assert_has(&run["phases"]["a"]["error"], "cooling down until");
}

#[test]
fn a_key_that_the_server_quotes_reaches_no_log_or_journal() {
    let (project, run) = ask(
        &["HTTP/1.1 401 No\r\n\r\n{\"error\":{\"message\":\"sk-very-private is wrong\"}}"],
        1,
    );
    assert_has(
        &run["phases"]["a"]["error"],
        "auth: HTTP 401: [key] is wrong. To fix it: check the key in KEY",
    );
    assert_eq!(
        project
            .command("grep")
            .args(["-rqa", "sk-very-private"])
            .arg(&project.state)
            .status()
            .unwrap()
            .code(),
        Some(1)
    );
}

#[test]
fn an_http_call_survives_the_engines_death() {
    let project = Project::new();
    let running = with_key(
        project.workflow(&serve(&project, vec![format!("{STREAM}{END}"); 2])),
        &["run"],
    );
    project.await_lines("requests", 1);
    running.signal(libc::SIGKILL);
    project.sign("go");
    let run = with_key(&project, &["resume", "--json"])
        .finish()
        .exits(0)
        .json();
    assert_eq!(
        (
            &run["phases"]["a"]["output"],
            project.lines("requests").len()
        ),
        (&json!("Hello"), 1)
    );
}

#[test]
fn a_seat_with_no_tools_has_no_answer_to_a_long_diff() {
    let project = Project::new();
    let phases = "phases: {w: {run: 'yes | head -n 90000 > big || true'}, r: {needs: w, review: {candidates: 'local:m'}}}";
    project.workflow(&format!(
        "{}\n{phases}",
        serve(&project, Vec::new()).lines().next().unwrap()
    ));
    with_key(&project, &["run"])
        .finish()
        .exits(1)
        .says("inconclusive")
        .says("no tools");
}

/// Asks leave to edit, and says what it was told and how its session began.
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
    let run = project
        .program("acp-agent", ACP_AGENT)
        .program("dies", "echo 'Not logged in' >&2; exit 1")
        .run(
            r#"
harnesses: { it: { command: [acp-agent], format: acp }, dies: { command: [dies], format: acp } }
phases:
  write: { agent: it, prompt: x }
  read: { needs: write, continue: write, agent: { model: it, access: read }, prompt: x }
  dies: { agent: dies, prompt: x }
"#,
            1,
        );
    assert_eq!(
        [
            &run["phases"]["write"]["output"],
            &run["phases"]["read"]["output"]
        ],
        ["new, granted", "loaded, refused"]
    );
    assert_has(&run["phases"]["dies"]["error"], "auth");
    project.flow(&["view"]).says("denied Edit f");
}

#[test]
fn tmux_is_refused_where_it_cannot_keep_its_promises() {
    let project = Project::new();
    project
        .workflow("phases: {a: {review: {candidates: [{model: codex, transport: tmux}]}}}")
        .flow(&["validate"])
        .exits(2)
        .says("`access: read`");
    project
        .workflow("phases: {a: {prompt: x, agent: {model: pi, transport: tmux}}}")
        .flow(&["validate"])
        .exits(2)
        .says("`tmux.args`");
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_prompts_are_answered_and_errors_are_seen() {
    let project = Project::new();
    project.real_tool("tmux");
    let script = r#"prompt=$(cat "$1"); echo 'Trust this folder?'; read -r trust; printf '\033[2J'
        case $prompt in
          limit*) echo 'ERROR: usage limit reached, reset in 3 days' ;;
          crash*) echo 'error: unknown option --x'; exit 1 ;;
          *) touch made; printf 'half' > "$FLOW_ANSWER_FILE"; sleep 1; printf 'said %s\n## DONE\n' "$trust" > "$FLOW_ANSWER_FILE" ;;
        esac; await never"#;
    project.program("tui", script).workflow(
        r#"
harnesses:
  tui:
    command: [tui, "{{prompt_file}}"]
    transport: tmux
    tmux: { prompts: [{ match: trust this, keys: [sure, Enter] }], errors: "^ERROR.*" }
defaults: { agent: tui }
phases: { work: { prompt: x }, crash: { prompt: crash }, limit: { needs: [work, crash], if_needs: ended, prompt: limit } }
"#,
    );
    let run = project
        .flow(&["run", "--json"])
        .exits(1)
        .says("tmux -S ")
        .json();
    assert_eq!(
        (
            &run["phases"]["work"]["output"],
            project.files(&run["branch"])
        ),
        (&json!("said sure"), vec!["made".to_owned()])
    );
    assert_has(
        &run["phases"]["crash"]["error"],
        "setup: it exited without writing its answer",
    );
    assert_has(&run["phases"]["limit"]["error"], "quota");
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
    let run = project.run(
        r#"
harnesses:
  a: &tui { command: [the tui, "{{prompt_file}}", "x;"], transport: tmux, tmux: {} }
  b: *tui
  c: *tui
phases: { a: { agent: a, prompt: x }, b: { agent: b, prompt: x }, c: { agent: c, prompt: x } }
"#,
        1,
    );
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
        trap 'sleep 1; printf "interrupted\n## DONE\n" > "$FLOW_ANSWER_FILE"' INT; echo 'Stop me'; await never"#;
    let run = project.program("tui", script).run(
        r#"
harnesses:
  tui: { command: [tui, "{{prompt_file}}"], transport: tmux, tmux: { prompts: [{ match: 'stop me\s*\z', keys: [C-c] }] } }
defaults: { agent: tui }
phases: { work: { prompt: x }, crash: { prompt: crash } }
"#,
        1,
    );
    assert_eq!(run["phases"]["work"]["output"], "interrupted");
    assert_has(
        &run["phases"]["crash"]["error"],
        "it exited without writing its answer: unknown option",
    );
    assert!(project.processes().is_empty());
}

#[test]
fn odd_chunks_are_read_and_a_garbled_one_gives_away_no_part_of_the_key() {
    let garbled = format!("{STREAM}data: {} sk-very-private\n\n", "x".repeat(88));
    let (project, run) = ask(
        &[
            &garbled,
            &format!(
                "{STREAM}{}",
                END.replace(r#""finish"#, r#""message":{"content":"Hello"},"finish"#)
            ),
        ],
        0,
    );
    assert_eq!(run["phases"]["a"]["output"], "Hello");
    project.flow(&["events"]).says("garbled").omits("sk-very");
}
