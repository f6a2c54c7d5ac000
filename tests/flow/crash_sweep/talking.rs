//! The sweep of each command with which a person talks to a run.

use super::{EndState, end_state, flow_until_crash, sweep};
use crate::support::*;

const WORKFLOW: &str = "
phases:
  design: { agent: coder, prompt: Design it. }
  approve: { needs: design, ask: Build it?, revise: design }
  build:
    needs: approve
    agent: coder
    prompt: Build it.
    can_ask: true
    check: 'true'
  accept: { needs: build, ask: Land it? }
land: { via: pr, squash: true }
";

/// Writes down which of the person's words each prompt holds, less its recap. So words that were
/// lost, or given twice, would show in the tree.
const CODER: &str = r#"
words=$(echo "$prompt" | sed '/<earlier_turns>/,/<\/earlier_turns>/d' | grep -o 'said-[a-z]*' | tr '\n' ' ')
note calls "$FLOW_PHASE: $words"
echo "$FLOW_PHASE: $words" >>heard
case "$FLOW_PHASE $words" in
  'build said-note ') echo '{"status": "question", "question": "Which colour?"}' ;;
  *) echo done ;;
esac
"#;

/// One thing that the person does.
struct Step {
    args: &'static [&'static str],
    /// The type of the event that records it. If a crash comes before that, they do it again.
    event: &'static str,
    exit_code: i32,
}

const fn step(args: &'static [&'static str], event: &'static str, exit_code: i32) -> Step {
    Step {
        args,
        event,
        exit_code,
    }
}

const STEPS: [Step; 9] = [
    step(&["run"], "run_started", 3),
    step(&["tell", "said-note", "--phase", "build"], "note_added", 0),
    step(
        &["answer", "approve", "no", "--note", "said-revise"],
        "question_answered",
        3,
    ),
    step(&["answer", "approve", "yes"], "question_answered", 3),
    step(&["answer", "build", "said-answer"], "question_answered", 3),
    step(&["open"], "worktree_opened", 0),
    step(&["resume"], "worktree_closed", 3),
    step(&["answer", "accept", "yes"], "question_answered", 0),
    step(&["continue", "said-more"], "follow_up_added", 0),
];

fn count_events(project: &Project, kind: &str) -> usize {
    let events = project.flow(&["events"]).stdout;
    events.matches(&format!(r#""type":"{kind}""#)).count()
}

/// Takes a step whose process is killed, and recovers. None if it ended before the crash was due.
fn take_with_crash(project: &Project, step: &Step, writes: usize) -> Option<Ran> {
    let events_before = count_events(project, step.event);
    if flow_until_crash(project, step.args, Some(writes))
        .code
        .is_some()
    {
        return None;
    }
    let is_recorded = count_events(project, step.event) > events_before;
    Some(match step.args[0] {
        "tell" if is_recorded => project.flow(&["view"]),
        "open" => project.flow(step.args),
        _ if is_recorded => project.flow(&["resume"]),
        _ => project.flow(step.args),
    })
}

/// `crash` is the index of a step, and the number of writes after which it is killed.
fn take_all_steps(crash: Option<(usize, usize)>) -> Option<EndState> {
    let project = Project::new();
    project.agent("coder", CODER).on_github().workflow(WORKFLOW);
    for (index, step) in STEPS.iter().enumerate() {
        let ran = match crash {
            Some((at, writes)) if at == index => take_with_crash(&project, step, writes)?,
            _ => project.flow(step.args),
        };
        assert_eq!(
            ran.code,
            Some(step.exit_code),
            "step {index}, {crash:?}:\n{}",
            ran.all()
        );
        if step.args == ["open"] {
            std::fs::write(format!("{}/by-hand", ran.stdout.trim()), "").unwrap();
        }
        // The follow-up must then move the person's checkout too.
        if step.args.contains(&"accept") {
            project.git(&["switch", "-q", project.view()["branch"].as_str().unwrap()]);
        }
    }
    let run = project.view();
    let pushed = format!("origin/{}", run["branch"].as_str().unwrap());
    assert_eq!(project.git(&["rev-parse", &pushed]), run["commit"]);
    assert_eq!(project.git(&["rev-list", "--count", "main..HEAD"]), "2");
    Some(end_state(&project, &run, crash.map(|(_, writes)| writes)))
}

fn sweep_steps(steps: std::ops::Range<usize>) {
    let expected = take_all_steps(None).unwrap();
    let heard = ["said-note", "said-revise", "said-answer", "said-more"];
    for words in heard {
        assert_eq!(expected.calls.concat().matches(words).count(), 1, "{words}");
    }
    assert_has(&expected.files_in_history, "by-hand");
    for step in steps {
        let crashes = sweep(&expected, |writes| take_all_steps(Some((step, writes))));
        assert!(crashes > 0, "step {step} was never killed");
    }
}

#[test]
fn a_note_and_a_revision() {
    sweep_steps(1..3);
}

#[test]
fn an_agents_question() {
    sweep_steps(3..5);
}

#[test]
fn an_edit_by_hand() {
    sweep_steps(5..7);
}

#[test]
fn a_follow_up() {
    sweep_steps(8..9);
}
