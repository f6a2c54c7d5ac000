//! What keeps rounds from being wasted: giving up, `escalate`, `block_on`, `on_red_start`, and
//! mending a rejection in a later phase.

use crate::helpers::caveat_kinds;
use crate::support::*;

const RED: &str = r#"
phases:
  work:
    agent: bot
    prompt: Work.
    check: test -e fixed
"#;

#[test]
fn an_agent_that_gives_up_fails_the_phase_with_its_reason_and_no_more_rounds() {
    let project = Project::new();
    let script = r#"note turns $FLOW_ROUND
        printf 'There is no\ndatabase.\n{"status": "stuck"}\n'"#;
    project.agent("bot", script);
    let run = project.run(&format!("{RED}    max_rounds: 5"), 1);
    assert_has(&run["reason"], "its agent gave up: There is no database.");
    assert_eq!(run["phases"]["work"]["output"], "There is no\ndatabase.");
    // The first prompt did not offer it, so the first reply was not read for it.
    assert_eq!(project.note("bot.1.prompt"), "Work.");
    assert_has(project.note("bot.2.prompt"), r#"{"status": "stuck"}"#);
    assert_eq!(project.lines("turns"), ["1", "2"]);
}

#[test]
fn under_an_output_schema_a_status_is_only_output() {
    let project = Project::new();
    let script = r#"[ $FLOW_ROUND = 1 ] || touch fixed; echo '{"status": "stuck"}'"#;
    project.agent("bot", script);
    let run = project.run(&format!("{RED}    output_schema: {{ type: object }}"), 0);
    assert_eq!(run["phases"]["work"]["output"]["status"], "stuck");
    assert!(!project.note("bot.2.prompt").contains("give up"));
}

fn with_weak_and_strong() -> Project {
    let project = Project::new();
    project.agent(
        "bot",
        "note turns bot $FLOW_ROUND; touch begun; echo Tried.",
    );
    let strong = "note turns strong $FLOW_ROUND; test -e begun && touch fixed; echo Done.";
    project.agent("strong", strong);
    project
}

#[test]
fn a_stronger_agent_takes_over_the_files_the_task_and_the_failure() {
    let project = with_weak_and_strong();
    project.run(&format!("{RED}    escalate: {{ after: 2, to: strong }}"), 0);
    assert_eq!(project.lines("turns"), ["bot 1", "bot 2", "strong 3"]);
    let prompt = project.note("strong.3.prompt");
    for words in ["Work.", "taking over this work", "check failed"] {
        assert_has(&prompt, words);
    }
}

#[test]
fn a_swarm_escalates_each_task() {
    let project = with_weak_and_strong();
    let workflow = r#"
phases:
  build:
    workers: [{ agent: bot }]
    queue: { tasks: [One] }
    check: test -e fixed
    escalate: { after: 1, to: strong }
"#;
    project.run(workflow, 0);
    assert_eq!(project.lines("turns"), ["bot 1", "strong 2"]);
}

#[test]
fn an_escalation_that_could_never_come_is_a_mistake() {
    let project = with_weak_and_strong();
    project.workflow(&format!("{RED}    escalate: {{ after: 3, to: strong }}"));
    project
        .flow(&["validate"])
        .exits(2)
        .says("no round is left");
}

#[test]
fn a_blocker_from_an_outvoted_seat_goes_back_to_the_author() {
    let project = Project::new();
    project.agent("bot", "touch round$FLOW_ROUND; echo Done.");
    let strict = r#"[ $FLOW_ROUND = 1 ] || { echo 'VERDICT: APPROVED'; exit; }
        echo '{"verdict": "request_changes", "findings": [{"severity": "critical", "message": "It leaks."}]}'"#;
    project.agent("easy", APPROVE).agent("strict", strict);
    let workflow = r#"
phases:
  work:
    agent: bot
    prompt: Work.
    review: { candidates: [easy, easy, strict], block_on: blocker }
"#;
    assert!(caveat_kinds(&project.run(workflow, 0)).is_empty());
    assert_has(project.note("bot.2.prompt"), "It leaks.");
}

/// A swarm whose check fails until a worker writes the file `fixed`.
fn red_swarm(on_red_start: &str) -> String {
    format!(
        r#"
phases:
  build:
    planner: {{ agent: planner, prompt: Build it., max_calls: 1 }}
    workers: [{{ agent: bot, count: 2 }}]
    queue: {{ tasks: [{{ id: listed, summary: x }}], on_red_start: {on_red_start} }}
    check: echo it is broken; test -e fixed
"#
    )
}

fn with_planner_and_worker(worker: &str) -> Project {
    let project = Project::new();
    project.agent("planner", r#"note turns planner; echo '{"tasks": []}'"#);
    project.agent("bot", &format!("note turns $FLOW_TASK\n{worker}"));
    project
}

#[test]
fn a_red_start_is_repaired_before_all_else_by_a_task_that_is_not_counted() {
    let worker = r#"[ $FLOW_TASK != repair ] || { touch fixed; note repair "$prompt"; }
        touch $FLOW_TASK.txt; echo Done."#;
    let project = with_planner_and_worker(worker);
    let run = project.run(&red_swarm("repair"), 0);
    assert_eq!(project.lines("turns"), ["repair", "planner", "listed"]);
    assert_eq!(run["phases"]["build"]["output"]["merged"], 1);
    assert_has(project.note("repair"), "it is broken");
}

#[test]
fn a_swarm_goes_on_after_one_repair_that_fails() {
    let worker =
        r#"[ $FLOW_TASK = repair ] && echo '{"status": "stuck"}' || { touch fixed; echo Done.; }"#;
    let project = with_planner_and_worker(worker);
    let run = project.run(&red_swarm("repair"), 0);
    assert_eq!(project.lines("turns"), ["repair", "planner", "listed"]);
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "listed=complete repair=failed"
    );
}

#[test]
fn a_red_start_can_fail_the_swarm_before_any_agent_is_paid() {
    let project = with_planner_and_worker("echo Done.");
    let run = project.run(&red_swarm("fail"), 1);
    assert_has(&run["phases"]["build"]["error"], "it is broken");
    assert_eq!(project.note("turns"), "");
}

const PANEL_THEN_MEND: &str = r#"
phases:
  panel:
    allow_failure: rejected
    review: { subject: A plan., candidates: [judge] }
  mend:
    needs: panel
    if: phases.panel.status == 'failed'
    run: note mended once
"#;

#[test]
fn a_rejection_may_be_allowed_while_a_silent_panel_fails_and_is_asked_again() {
    let project = Project::new();
    project.agent("judge", "exit 1");
    let run = project.run(PANEL_THEN_MEND, 1);
    assert_eq!(statuses(&run), "panel=failed mend=blocked");
    project.agent("judge", "echo 'VERDICT: NEEDS_CHANGES'");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(statuses(&run), "panel=failed mend=succeeded");
}

#[test]
fn a_phase_can_continue_the_one_agent_of_a_group() {
    let project = Project::new();
    project.agent("bot", "echo Noted.");
    let workflow = r#"
phases:
  group:
    phases:
      talk: { agent: bot, prompt: Remember the owl. }
      other: { run: "true" }
  later: { needs: group, continue: group, prompt: Which bird? }
"#;
    project.run(workflow, 0);
    let prompt = project.note("bot.1.prompt");
    assert_has(&prompt, "Remember the owl.");
    assert_has(&prompt, "Which bird?");
}
