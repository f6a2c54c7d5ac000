//! What agents say to flow, and what reviewers are shown.

use serde_json::{Value, json};

use crate::support::*;

const REVIEWED: &str = r#"
phases:
  fix:
    agent: coder
    prompt: Fix.
    review:
      candidates: [judge]
    max_rounds: 1
"#;
const REVIEW_ONLY: &str = r#"
phases:
  write:
    run: echo new >file
  review:
    needs: write
    review:
      candidates: [judge]
"#;
const SWARM: &str = r#"
phases:
  build:
    workers:
      - agent: worker
    queue:
      tasks:
        - id: a
          summary: Do it.
      max_attempts: 1
"#;
const APPROVAL_WITH_BLOCKER: &str = r#"{"verdict": "approve", "findings": [{"severity": "blocker", "message": "It drops a table."}]}"#;

/// A project whose agent `name` gives these replies in turn, and then the last one for ever.
fn replying(name: &str, replies: &[&str]) -> Project {
    let project = Project::new();
    for (index, reply) in replies.iter().enumerate() {
        std::fs::write(project.notes.join(format!("reply.{}", index + 1)), reply).unwrap();
    }
    let script = format!(
        "touch work; note asked x; turn=$(wc -l <$NOTES/asked | tr -d ' ')
         cat $NOTES/reply.$turn 2>/dev/null || cat $NOTES/reply.{}",
        replies.len()
    );
    project
        .agent("coder", "echo new >file; echo done")
        .agent(name, &script);
    project
}

fn times_asked(project: &Project) -> usize {
    project.lines("asked").len()
}

fn task(run: &Value) -> &Value {
    &run["phases"]["build"]["output"]["tasks"][0]
}

#[test]
fn a_rejection_followed_by_an_approval_is_asked_about() {
    let project = replying(
        "judge",
        &[
            "VERDICT: NEEDS_CHANGES\nWell.\nVERDICT: APPROVED",
            "VERDICT: NEEDS_CHANGES",
        ],
    );
    project.run(REVIEWED, 1);
    assert_has(
        project.note("judge.1.prompt"),
        "both asked for changes and approved",
    );
}

#[test]
fn an_approval_with_a_condition_is_asked_about() {
    let project = replying(
        "judge",
        &["This drops a table. If you fix that:\nVERDICT: APPROVED"],
    );
    let run = project.run(REVIEWED, 1);
    assert_eq!(run["phases"]["fix"]["review"]["verdict"], "inconclusive");
    assert_eq!(times_asked(&project), 2);
}

#[test]
fn an_approval_that_keeps_its_blocker_is_a_request_for_changes() {
    let project = replying("judge", &[APPROVAL_WITH_BLOCKER]);
    let run = project.run(REVIEWED, 1);
    let review = &run["phases"]["fix"]["review"];
    assert_eq!(review["verdict"], "rejected");
    assert_eq!(review["findings"][0]["message"], "It drops a table.");
    assert_eq!(times_asked(&project), 2);
}

#[test]
fn a_blocker_stands_if_the_second_reply_is_unclear() {
    let project = replying("judge", &[APPROVAL_WITH_BLOCKER, "Hmm."]);
    let run = project.run(REVIEWED, 1);
    assert_eq!(run["phases"]["fix"]["review"]["verdict"], "rejected");
}

#[test]
fn a_reviewer_may_take_its_blocker_back() {
    let project = replying(
        "judge",
        &[APPROVAL_WITH_BLOCKER, r#"{"verdict": "approve"}"#],
    );
    project.run(REVIEWED, 0);
    assert_eq!(times_asked(&project), 2);
}

#[test]
fn a_plain_approval_takes_one_call() {
    let project = replying(
        "judge",
        &["I found nothing wrong, so here is my verdict:\nVERDICT: APPROVE"],
    );
    project.run(REVIEWED, 0);
    assert_eq!(times_asked(&project), 1);
}

#[test]
fn a_worker_whose_status_stays_unknown_is_stuck() {
    let project = replying("worker", &[r#"Half of it. {"status":"partial"}"#]);
    assert_eq!(task(&project.run(SWARM, 1))["outcome"], "stuck");
    assert_eq!(times_asked(&project), 2);
}

#[test]
fn a_worker_that_is_asked_for_its_status_must_give_one() {
    let project = replying("worker", &[r#"{"status":"partial"}"#, "As I said."]);
    assert_eq!(task(&project.run(SWARM, 1))["outcome"], "stuck");
}

#[test]
fn a_worker_may_clear_up_its_status() {
    let project = replying(
        "worker",
        &[r#"{"status":"partial"}"#, r#"{"status":"done"}"#],
    );
    assert_eq!(task(&project.run(SWARM, 0))["outcome"], "merged");
    assert_eq!(times_asked(&project), 2);
}

#[test]
fn a_worker_that_says_it_is_stuck_and_then_says_more_is_stuck() {
    let project = replying("worker", &["{\"status\":\"stuck\"}\nThere is no database."]);
    let run = project.run(SWARM, 1);
    assert_has(&task(&run)["error"], "There is no database.");
    assert_eq!(times_asked(&project), 1);
}

#[test]
fn fenced_json_with_a_fence_in_a_string_and_a_sentence_after_it_is_read() {
    let project = replying(
        "writer",
        &["```json\n{\"text\": \"Run:\\n```sh\\nmake\\n```\"}\n```\nI hope that helps."],
    );
    let workflow = r#"
phases:
  a:
    agent: writer
    prompt: Write.
    output_schema:
      type: object
"#;
    let run = project.run(workflow, 0);
    assert_eq!(
        run["phases"]["a"]["output"],
        json!({ "text": "Run:\n```sh\nmake\n```" })
    );
    assert_eq!(times_asked(&project), 1);
}

#[test]
fn a_resume_does_not_put_rejected_work_to_a_second_panel() {
    let project = replying(
        "judge",
        &["It leaks.\nVERDICT: NEEDS_CHANGES", "VERDICT: APPROVED"],
    );
    project
        .workflow(REVIEW_ONLY)
        .flow(&["run"])
        .exits(1)
        .says("--from review")
        .omits("try again");
    project
        .flow(&["resume"])
        .exits(1)
        .says("It leaks.")
        .says("start a new run");
    project.flow(&["resume", "--reload"]).exits(1);
    assert_eq!(times_asked(&project), 1);
    project.flow(&["resume", "--from", "review"]).exits(0);
}

#[test]
fn rejected_work_that_has_changed_is_reviewed_with_the_earlier_findings() {
    let project = replying(
        "judge",
        &["It leaks.\nVERDICT: NEEDS_CHANGES", "VERDICT: APPROVED"],
    );
    project.run(REVIEW_ONLY, 1);
    project
        .workflow(&REVIEW_ONLY.replace("echo new", "echo mended"))
        .flow(&["resume", "--reload"])
        .exits(0);
    assert_has(project.note("judge.1.prompt"), "It leaks.");
}

#[test]
fn a_reviewer_sees_text_that_git_takes_for_binary_and_the_sizes_of_true_binaries() {
    let project = replying("judge", &["VERDICT: APPROVED"]);
    project
        .write(".gitattributes", "*.lock -diff\n")
        .write("deps.lock", "old-version\n");
    project
        .write("image.png", [0x89, 0, 0xff, 1, 2].repeat(20))
        .commit();
    let script = r"printf 'rm -rf data # \000\n' >run.sh
        echo new-version >deps.lock
        printf '\377\000' >>image.png
        echo done";
    project.agent("coder", script);
    project.run(REVIEWED, 0);
    let prompt = project.note("judge.1.prompt");
    assert_has(&prompt, "+rm -rf data # ␀\n");
    assert_has(&prompt, "-old-version\n+new-version\n");
    assert_has(
        &prompt,
        "Binary files a/image.png and b/image.png differ (100 bytes before, 102 bytes after)",
    );
}

#[test]
fn every_review_of_a_built_in_workflow_asks_about_correctness_and_safety() {
    for name in ["bugfix", "best-of", "feature", "review"] {
        let plan = Project::new()
            .flow(&["run", name, "goal=x", "--dry-run"])
            .exits(0)
            .stdout;
        let prompts = plan.matches("Is it correct?").count();
        assert!(prompts > 0, "{name}:\n{plan}");
        assert_eq!(
            prompts,
            plan.matches("leak a secret").count(),
            "{name}:\n{plan}"
        );
    }
}

#[test]
fn a_diff_that_is_handed_over_as_a_file_shows_such_text_too() {
    let project = Project::new();
    project.agent(
        "coder",
        r"yes filler | head -n 50000 >big; printf 'rm -rf data # \000\n' >run.sh; echo done",
    );
    project.agent(
        "judge",
        &format!("grep -q '^+rm -rf data' flow-review.diff && {APPROVE}"),
    );
    project.run(REVIEWED, 0);
}
