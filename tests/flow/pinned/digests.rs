//! The digest of every kind of step and unit.
//!
//! A resume finds finished work by these digests. If one changes, runs that began on an older flow pay for that work again.

use std::collections::BTreeSet;

use serde_json::Value;

use super::scenes::*;
use crate::support::*;

/// Every digest in the project's journal, one a line and sorted.
fn stored_digests(project: &Project) -> String {
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let mut query = journal.prepare("SELECT event FROM events").unwrap();
    let mut lines = BTreeSet::new();
    for row in query.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        // An event is stored as `{"<kind>": {<fields>}}`.
        let event: Value = serde_json::from_str(&row.unwrap()).unwrap();
        let (kind, fields) = event.as_object().unwrap().iter().next().unwrap();
        lines.extend(digests_of_event(kind, fields));
    }
    Vec::from_iter(lines).join("\n")
}

fn digests_of_event(kind: &str, fields: &Value) -> Vec<String> {
    let text_at = |pointer: &str| fields.pointer(pointer).and_then(Value::as_str);
    if let Some(key) = text_at("/step").or(text_at("/question/step")) {
        return vec![format!("step {key}")];
    }
    let path = text_at("/path").unwrap_or_default();
    let labelled_pointers = match kind {
        "phase_started" => vec![("fingerprint", "/fingerprint"), ("inputs", "/inputs")],
        "phase_ended" => vec![
            ("conclusion", "/conclusion/digest"),
            ("basis of its rounds", "/conclusion/carry/rounds/basis"),
            ("gates of its rounds", "/conclusion/carry/rounds/gates"),
        ],
        "swarm" => vec![
            ("basis of its swarm", "/change/opened/basis"),
            ("inputs of its swarm", "/change/opened/inputs"),
            ("gates of a worker", "/change/submitted/rounds/gates"),
        ],
        "swarm_carried_over" => vec![("basis that its swarm moved to", "/basis")],
        "swarm_read" => {
            let values = fields["data"].as_object().unwrap().iter();
            let line = |(name, digest): (&String, &Value)| {
                format!("unit {path} read {name}: {}", digest.as_str().unwrap())
            };
            return values.map(line).collect();
        }
        _ => Vec::new(),
    };
    let line = |(label, pointer)| Some(format!("unit {path} {label}: {}", text_at(pointer)?));
    labelled_pointers.into_iter().filter_map(line).collect()
}

/// Authors add a line to the file `work`, and reviewers approve.
fn project_with_agreeable_agents() -> Project {
    let project = project_with_fixed_commits();
    let script = format!(
        "if [ $FLOW_ROLE = reviewer ]; then {APPROVE}; else echo line >>work; echo Done.; fi"
    );
    stand_in_for_claude(&project, &script);
    project
}

#[test]
fn commands_with_input_and_variables() {
    let project = project_with_fixed_commits();
    project.run(
        r#"
inputs:
  word:
    default: hello
env:
  WORD: "{{inputs.word}}"
phases:
  script:
    description: Writes the word
    timeout: 5m
    env:
      FILE: word
    run: echo "$WORD" >"$FILE"
    message: Write the word
  program:
    needs: script
    run: [cat, "-"]
    stdin: '{"word": "{{inputs.word}}", "count": 1.5}'
    output_schema:
      type: object
"#,
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn skipped_blocked_and_retried_phases() {
    let project = project_with_fixed_commits();
    project.run(
        r#"
phases:
  skipped:
    if: "false"
    run: "true"
  failing:
    needs: skipped
    run: "false"
    retries: 1
  blocked:
    needs: failing
    run: "true"
  rescue:
    needs: failing
    if_needs: failed
    run: "true"
"#,
        1,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn agents_with_personas_files_and_conversations() {
    let project = project_with_agreeable_agents();
    project.write("persona.md", "You are careful.\n");
    project.write("prompt.md", "Build it. {{> ./included.md}}\n");
    project.write("included.md", "The README says {{file \"README\"}}\n");
    project.commit();
    project.run(
        "
agents:
  designer:
    model: claude:opus:high
    access: read
    persona: design
phases:
  design:
    agent: designer
    prompt: Design it.
  build:
    needs: design
    agent:
      model: [codex, claude]
      persona: ./persona.md
    env:
      LEVEL: high
    prompt_file: prompt.md
  polish:
    needs: build
    continue: build
    prompt: Polish it.
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_reply_that_is_asked_for_again() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"case $prompt in Count*) echo Three. ;; *) echo '{"count": 3}' ;; esac"#,
    );
    project.run(
        "
phases:
  count:
    prompt: Count the files.
    output_schema:
      type: object
      required: [count]
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn rounds_of_check_and_review() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
case "$FLOW_ROLE $FLOW_ROUND" in
  agent*) echo "round $FLOW_ROUND" >work; echo Done. ;;
  'reviewer 2') echo 'VERDICT: NEEDS_CHANGES' ;;
  *) echo 'VERDICT: APPROVED' ;;
esac"#,
    );
    project.run(
        "
phases:
  build:
    prompt: Build it.
    check:
      run: test $FLOW_ROUND != $RED_ROUND
      env:
        RED_ROUND: '1'
    review:
      candidates:
        - model: claude:opus
          required: true
        - model: claude:sonnet
          persona: security
      quorum: 2
      prompt: Look at the tests.
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_check_and_its_clean_confirmation() {
    let project = project_with_fixed_commits();
    run_check_that_needs_an_ignored_file(&project);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_reviewer_that_is_asked_again_and_then_replaced() {
    let project = project_with_fixed_commits();
    project.agent("vague", "echo Hard to say.");
    project.agent("clear", APPROVE);
    project.run(
        "
phases:
  judge:
    review:
      subject: A short text.
      candidates: [vague]
      fallback: [clear]
      cross_lineage: true
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn reviews_since_a_ref() {
    let project = project_with_agreeable_agents();
    project.run(
        "
phases:
  build:
    prompt: Build it.
    review:
      since: main
  judge:
    needs: build
    review:
      since: main
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_run_without_isolation() {
    let project = project_with_agreeable_agents();
    project.run(
        r#"
workspace:
  isolation: none
phases:
  prepare:
    run: echo notes >notes
  build:
    needs: prepare
    prompt: Build it from {{file "notes"}}
    check: test -e work
    review: {}
"#,
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn questions_of_each_form() {
    let project = project_with_fixed_commits();
    project.run(
        "
phases:
  confirm:
    ask: Go on?
  choose:
    needs: confirm
    ask: Which colour?
    options: [red, green]
  name:
    needs: choose
    ask: What is the {{phases.choose.output}} one called?
    free_text: true
",
        3,
    );
    project.flow(&["answer", "confirm", "yes"]).exits(3);
    project.flow(&["answer", "choose", "green"]).exits(3);
    project.flow(&["answer", "name", "Fern"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_review_that_a_person_waives() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
[ $FLOW_ROLE = reviewer ] || { echo work >work; echo Done.; return; }
echo '{"verdict": "request_changes", "findings": [{"severity": "major", "file": "work", "line": 1, "message": "Too short."}]}'"#,
    );
    project.run(
        "
phases:
  build:
    prompt: Build it.
    review: {}
    max_rounds: 1
    on_exhausted: ask
",
        3,
    );
    project.flow(&["answer", "build", "yes"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn items_and_a_chosen_start() {
    let project = project_with_fixed_commits();
    project.run(
        r#"
phases:
  in_turn:
    for_each: [one, two]
    sequential: true
    run: [touch, "{{item}}"]
  side_by_side:
    needs: in_turn
    for_each: "['red', 'green']"
    as: colour
    run: [touch, "{{colour}}"]
  discarded:
    needs: side_by_side
    propagate: false
    run: touch discarded
  keep:
    needs: discarded
    start_from: phases.side_by_side.items[1].commit
    run: ls
"#,
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn loops_of_an_agent_and_of_a_group() {
    let project = project_with_agreeable_agents();
    project.run(
        "
phases:
  polish:
    repeat:
      until: iteration == 2
      max: 2
    continue: polish
    prompt: Polish it, pass {{iteration}}.
    review: {}
  group:
    needs: polish
    repeat:
      until: phases.count.output == '2'
      max: 2
    phases:
      add:
        run: echo line >>lines
      count:
        needs: add
        run: grep -c line lines
    outputs:
      lines: phases.count.output
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_called_workflow() {
    let project = project_with_agreeable_agents();
    project.write(
        "greet.yaml",
        r#"
inputs:
  name:
    description: Whom to greet
  times:
    type: integer
    default: 2
env:
  NAME: "{{inputs.name}}"
agents:
  writer: auto
phases:
  write:
    agent: writer
    prompt: Greet {{inputs.name}} {{inputs.times}} times.
outputs:
  greeting: phases.write.output
"#,
    );
    project.commit();
    project.run(
        "
phases:
  call:
    uses: ./greet.yaml
    with:
      name: Ada
    agents:
      writer: claude:haiku
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_join_with_a_resolver() {
    let project = project_with_fixed_commits();
    run_join_with_a_conflict(&project);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_second_generation_after_a_failure() {
    let project = project_with_agreeable_agents();
    project.run(
        "
phases:
  build:
    prompt: Build it.
    check: test $FLOW_ROUND = 2
    review: {}
    max_rounds: 1
",
        1,
    );
    project.flow(&["resume"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

/// An epoch is the number of an event, so this snapshot also changes if the first run journals more events or fewer.
#[test]
fn a_new_epoch_after_resume_from() {
    let project = project_with_agreeable_agents();
    project.run(
        "
phases:
  build:
    prompt: Build it.
  after:
    needs: build
    run: cat work
",
        0,
    );
    project.flow(&["resume", "--from", "build"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_swarm_with_a_planner() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
case $FLOW_ROLE in
  planner) echo '{"tasks": [{"id": "a", "summary": "Do A"}, {"id": "b", "summary": "Do B", "depends_on": ["a"]}]}' ;;
  worker) echo work >$FLOW_TASK; echo Done. ;;
  reviewer) echo 'VERDICT: APPROVED' ;;
esac"#,
    );
    project.run(
        r#"
phases:
  team:
    planner:
      prompt: Plan it.
      max_calls: 1
    workers:
      - prompt: "{{len queue.complete}} tasks are complete."
        review:
          prompt: Be strict.
    env:
      TASK: "{{task.id}}"
    check: "true"
"#,
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_swarm_with_a_conflict() {
    let project = project_with_fixed_commits();
    run_swarm_with_a_conflict(&project);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_swarm_that_keeps_its_work_when_an_earlier_phase_is_edited() {
    let project = project_with_agreeable_agents();
    let workflow = r#"
phases:
  design:
    run: echo small
  team:
    needs: design
    for_each: [only]
    workers:
      - prompt: Keep it {{phases.design.output}}.
    queue:
      tasks: [Do the task]
"#;
    project.run(workflow, 0);
    project.workflow(&workflow.replace("echo small", "echo 'small'"));
    project.flow(&["resume", "--reload"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_squash_that_lands_by_merge_on_a_branch_that_has_moved() {
    let project = project_with_fixed_commits();
    // The default body names the run, whose id is random.
    project.run(
        r#"
phases:
  build:
    run: touch work
  confirm:
    needs: build
    ask: Land it?
land:
  via: merge
  squash: true
  body: The work.
  check: [echo, "{{moved}}"]
"#,
        3,
    );
    project.write("newer", "").commit();
    project.flow(&["answer", "confirm", "yes"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_check_before_landing_on_a_branch() {
    let project = project_with_fixed_commits();
    project.run(
        "
phases:
  build:
    run: touch work
land:
  check: test -e work
",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

/// The default branch and body name the run, whose id is random.
const PULL_REQUEST: &str = "
phases:
  build:
    run: echo first >work
land:
  via: pr
  branch: work
  body: The first description.
";

#[test]
fn a_pull_request_that_opens_at_the_second_try() {
    let project = project_with_fixed_commits();
    project.on_github().sign("gh-is-down");
    project.run(PULL_REQUEST, 1);
    std::fs::remove_file(project.notes.join("gh-is-down")).unwrap();
    project.flow(&["resume"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

/// The keys of `view` and `edit` hold the number of an event, so they also change if more events or fewer come before.
#[test]
fn a_pull_request_whose_description_is_updated() {
    let project = project_with_fixed_commits();
    project.on_github().run(PULL_REQUEST, 0);
    project.workflow(&PULL_REQUEST.replace("The first description", "The second description"));
    project.flow(&["resume", "--reload"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn a_second_pull_request_after_the_first_has_merged() {
    let project = project_with_fixed_commits();
    let first = project.on_github().run(PULL_REQUEST, 0);
    project.git(&["push", "-q", "origin", "work:main"]);
    let merged = serde_json::json!([{ "url": first["pr_url"], "headRefOid": first["commit"] }]);
    std::fs::write(project.notes.join("merged"), merged.to_string()).unwrap();
    project.workflow(&PULL_REQUEST.replace("echo first", "echo second"));
    project.flow(&["resume", "--reload"]).exits(0);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn guards_retries_and_escalation() {
    let project = project_with_fixed_commits();
    let script = format!(
        "case $FLOW_ROLE$FLOW_ROUND in
           reviewer*) {APPROVE}; exit ;;
           *1) yes | head -n 999 >large ;;
           *) rm large; touch code code.test ;;
         esac
         echo Done."
    );
    stand_in_for_claude(&project, &script);
    project.run(
        r#"
guard:
  protect: [README]
  tests: ["*.test"]
  max_file_size: 1kB
phases:
  work:
    agent: claude
    prompt: Work.
    escalate: { after: 1, to: "claude:opus" }
    check: { run: "test -e code && test -e code.test", retries: 1 }
    review: { candidates: [claude], block_on: major }
"#,
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn notes_revisions_questions_and_follow_ups() {
    let project = project_with_fixed_commits();
    talk_to_a_run(&project);
    insta::assert_snapshot!(stored_digests(&project));
}

#[test]
fn tidy_history() {
    let project = project_with_agreeable_agents();
    project.run(
        "phases: { build: { prompt: x } }\nland: { history: tidy }",
        0,
    );
    insta::assert_snapshot!(stored_digests(&project));
}

/// The describer's reply is no JSON, so it is asked again twice.
#[test]
fn a_pull_request_that_is_signed_off_and_described() {
    let project = project_with_agreeable_agents();
    project.on_github();
    let keys = "  signoff: true\n  describe: claude\n";
    project.run(&format!("{PULL_REQUEST}{keys}"), 0);
    insta::assert_snapshot!(stored_digests(&project));
}
