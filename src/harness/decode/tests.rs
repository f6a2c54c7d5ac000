//! Tests the decoders against what the real CLIs printed.

use std::path::Path;

use super::*;
use crate::base::damaged_text;
use crate::model::Usage;

const CLIS: [(&str, Format); 6] = [
    ("claude", Format::Claude),
    ("codex", Format::Codex),
    ("gemini", Format::Gemini),
    ("kimi", Format::Kimi),
    ("opencode", Format::Opencode),
    ("pi", Format::Pi),
];

/// What one run of a real CLI printed, and how it exited.
struct Transcript {
    /// The CLI and the scenario, such as `pi/text`.
    name: String,
    format: Format,
    stdout: String,
    stderr: String,
    exit_code: Option<i32>,
}

fn transcripts() -> Vec<Transcript> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts");
    let mut all = Vec::new();
    for (cli, format) in CLIS {
        for entry in root.join(cli).read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path.extension().unwrap() != "exit" {
                continue;
            }
            let read = |extension| {
                std::fs::read_to_string(path.with_extension(extension)).unwrap_or_default()
            };
            all.push(Transcript {
                name: format!("{cli}/{}", path.file_stem().unwrap().display()),
                format,
                stdout: read("stdout"),
                stderr: read("stderr"),
                exit_code: read("exit").trim().parse().ok(),
            });
        }
    }
    all.sort_by(|left, right| left.name.cmp(&right.name));
    all
}

fn decode_in_chunks(format: Format, stream: &str, chunk_bytes: usize) -> Decoder {
    let mut decoder = Decoder::new(format);
    for chunk in stream.as_bytes().chunks(chunk_bytes) {
        decoder.feed(chunk);
    }
    decoder.end_line();
    decoder
}

fn decode(format: Format, stream: &str) -> Decoder {
    decode_in_chunks(format, stream, usize::MAX)
}

/// One line that says how a transcript's call ended.
fn summarize(transcript: &Transcript) -> String {
    let decoder = decode(transcript.format, &transcript.stdout);
    let decoded = &decoder.decoded;
    let (input, output) = tokens(&decoder);
    let mut summary = match decoder.failure(transcript.exit_code, &transcript.stderr, &[]) {
        Some(failure) => text::headline(&failure.to_string(), 110),
        None => {
            let reply = &decoded.reply;
            let has_session = decoded.session.is_some();
            format!("ok {reply:?}, {input}+{output} tokens, session {has_session}")
        }
    };
    for denial in &decoded.denials {
        summary += &format!(" [denied {denial}]");
    }
    format!("{}: {summary}\n", transcript.name)
}

#[test]
fn every_transcript_is_judged_as_recorded() {
    let transcripts = transcripts();
    let judged = transcripts.iter().map(summarize);
    insta::assert_snapshot!(judged.collect::<String>());
}

#[test]
fn a_stream_decodes_the_same_however_it_is_cut() {
    for transcript in transcripts() {
        let whole = decode(transcript.format, &transcript.stdout);
        for chunk_bytes in [1, 7, 500] {
            let cut = decode_in_chunks(transcript.format, &transcript.stdout, chunk_bytes);
            assert_eq!(cut.decoded, whole.decoded, "{}", transcript.name);
        }
    }
}

#[test]
fn a_stream_that_is_cut_before_its_closing_event_never_succeeds() {
    for transcript in transcripts() {
        if transcript.name.ends_with("/tool-call") {
            let (before_reply, _) = transcript.stdout.split_once("Wrote made.txt").unwrap();
            let decoder = decode(transcript.format, before_reply);
            assert!(failure_kind(&decoder).is_some(), "{}", transcript.name);
        }
    }
}

/// The events of a transcript, one for each line.
fn events_of(name: &str) -> Vec<String> {
    let transcript = transcripts()
        .into_iter()
        .find(|found| found.name == name)
        .unwrap();
    transcript.stdout.lines().map(str::to_owned).collect()
}

fn decode_events(format: Format, events: &[impl AsRef<str>]) -> Decoder {
    let lines: Vec<&str> = events.iter().map(AsRef::as_ref).collect();
    decode(format, &lines.join("\n"))
}

fn failure_kind(decoder: &Decoder) -> Option<FailureKind> {
    decoder
        .failure(Some(0), "", &[])
        .map(|failure| failure.kind)
}

#[test]
fn pi_is_not_over_until_it_has_settled() {
    let events = events_of("pi/settled");
    assert!(
        !decode_events(Format::Pi, &events[..events.len() - 1])
            .decoded
            .is_complete
    );
    assert!(decode_events(Format::Pi, &events).decoded.is_complete);
}

#[test]
fn an_old_pi_is_over_at_the_end_of_its_run() {
    assert!(
        decode_events(Format::Pi, &events_of("pi/text"))
            .decoded
            .is_complete
    );
}

#[test]
fn pi_fails_if_it_settles_because_it_was_aborted() {
    let mut events = events_of("pi/settled");
    *events.last_mut().unwrap() = r#"{"type":"agent_settled","aborted":true}"#.to_owned();
    assert_eq!(
        failure_kind(&decode_events(Format::Pi, &events)),
        Some(FailureKind::Unknown)
    );
}

fn tokens(decoder: &Decoder) -> (u64, u64) {
    let usage = decoder.decoded.usage(Usage::default());
    (usage.input_tokens, usage.output_tokens)
}

/// claude's events up to the end of its first turn, while its background command runs.
fn claude_waiting() -> Decoder {
    let events = events_of("claude/background");
    let first_result = events
        .iter()
        .position(|event| event.contains(r#""type":"result""#))
        .unwrap();
    decode_events(Format::Claude, &events[..=first_result])
}

#[test]
fn claude_is_not_over_while_a_background_task_runs() {
    assert!(!claude_waiting().decoded.is_complete);
    assert!(
        decode_events(Format::Claude, &events_of("claude/background"))
            .decoded
            .is_complete
    );
}

#[test]
fn claude_is_not_over_between_a_tasks_end_and_its_next_reply() {
    let events = events_of("claude/background");
    let second_turn = events
        .iter()
        .rposition(|event| event.contains(r#""subtype":"init""#))
        .unwrap();
    assert!(
        !decode_events(Format::Claude, &events[..=second_turn])
            .decoded
            .is_complete
    );
}

#[test]
fn claudes_sub_agents_count() {
    assert_eq!(
        tokens(&decode_events(
            Format::Claude,
            &events_of("claude/sub-agent")
        )),
        (500, 100)
    );
}

#[test]
fn a_claude_that_is_cut_short_counts_each_message_once() {
    let message = |id: &str| {
        let usage = r#"{"input_tokens":10,"cache_read_input_tokens":90,"output_tokens":5}"#;
        format!(r#"{{"type":"assistant","message":{{"id":"{id}","content":[],"usage":{usage}}}}}"#)
    };
    let decoder = decode_events(Format::Claude, &[message("a"), message("b"), message("a")]);
    assert_eq!(tokens(&decoder), (200, 10));
}

#[test]
fn gemini_fails_when_it_stops_on_a_loop() {
    assert_eq!(
        failure_kind(&decode_events(Format::Gemini, &events_of("gemini/loop"))),
        Some(FailureKind::NoAnswer)
    );
}

#[test]
fn gemini_fails_when_the_prompt_would_overflow_its_context() {
    let decoder = decode_events(Format::Gemini, &events_of("gemini/overflow"));
    assert_eq!(failure_kind(&decoder), Some(FailureKind::ConversationGone));
}

#[test]
fn gemini_is_asked_again_when_it_falls_silent_after_a_tool() {
    let decoder = decode_events(Format::Gemini, &events_of("gemini/silent-after-tool"));
    assert_eq!(failure_kind(&decoder), Some(FailureKind::Transient));
}

#[test]
fn gemini_fails_when_it_runs_out_of_turns() {
    let events = [
        r#"{"type":"message","role":"assistant","content":"Next I will"}"#,
        r#"{"type":"error","severity":"error","message":"Maximum session turns exceeded"}"#,
        r#"{"type":"result","status":"success"}"#,
    ];
    assert_eq!(
        failure_kind(&decode_events(Format::Gemini, &events)),
        Some(FailureKind::Unknown)
    );
}

#[test]
fn geminis_thinking_counts_as_output() {
    let stats = r#"{"total_tokens":500,"input_tokens":100,"output_tokens":20}"#;
    let result = format!(r#"{{"type":"result","status":"success","stats":{stats}}}"#);
    assert_eq!(
        tokens(&decode_events(Format::Gemini, &[result])),
        (100, 400)
    );
}

#[test]
fn each_cli_tells_which_of_its_input_was_read_from_the_cache() {
    let events = [
        (
            Format::Claude,
            r#"{"type":"assistant","message":{"id":"a","content":[],"usage":{"input_tokens":5,"cache_creation_input_tokens":5,"cache_read_input_tokens":90}}}"#,
        ),
        (
            Format::Codex,
            r#"{"type":"turn.completed","usage":{"input_tokens":100,"cached_input_tokens":90}}"#,
        ),
        (
            Format::Gemini,
            r#"{"type":"result","status":"success","stats":{"input_tokens":100,"cached":90}}"#,
        ),
        (
            Format::Opencode,
            r#"{"type":"step_finish","part":{"tokens":{"input":5,"cache":{"read":90,"write":5}}}}"#,
        ),
        (
            Format::Pi,
            r#"{"type":"message_end","message":{"role":"assistant","usage":{"input":5,"cacheRead":90,"cacheWrite":5}}}"#,
        ),
    ];
    for (format, event) in events {
        let decoded = decode_events(format, &[event]).decoded;
        let usage = decoded.usage(Usage::default());
        let tokens = (usage.input_tokens, usage.cached_input_tokens);
        assert_eq!(tokens, (100, 90), "{format:?}");
    }
}

proptest::proptest! {
    #![proptest_config(damaged_text::config(10))]

    #[test]
    fn a_damaged_stream_also_decodes_the_same_however_it_is_cut(
        edits in damaged_text::edits(),
        chunk_bytes in 1..300_usize,
    ) {
        for transcript in transcripts() {
            let stream = damaged_text::apply(&transcript.stdout, &edits);
            let cut = decode_in_chunks(transcript.format, &stream, chunk_bytes).decoded;
            let whole = decode(transcript.format, &stream).decoded;
            assert_eq!(cut, whole, "{}", transcript.name);
            // However large the counts have become, adding them must not overflow.
            whole.usage(Usage::default()).add(cut.usage(Usage::default()));
        }
    }
}
