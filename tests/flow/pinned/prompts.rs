//! Every built-in prompt, as it reaches an agent.

use std::fs;
use std::path::Path;

use regex::Regex;

use super::scenes::*;
use crate::support::*;

/// Replaces the scratch folder and the run's id, which are random.
fn with_placeholders(project: &Project, text: &str) -> String {
    let run = project.view();
    let text = text.replace(project.root.to_str().unwrap(), "[root]");
    text.replace(run["id"].as_str().unwrap(), "[run]")
}

/// What the stand-in for claude was given, in order.
fn prompts(project: &Project) -> String {
    with_placeholders(project, &project.note("prompts"))
}

/// For calls that run side by side, whose order is not fixed. Cap the agents at 1, so that their notes do not mix.
fn sorted_prompts(project: &Project) -> String {
    let prompts = prompts(project);
    let mut entries: Vec<&str> = prompts.split_inclusive(END_OF_PROMPT).collect();
    entries.sort_unstable();
    entries.concat()
}

const ONE_REVIEWED_PHASE: &str = "
phases:
  build:
    prompt: Build it.
    review: {}
";

#[test]
fn red_checks_and_rejections() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
case "$FLOW_ROLE $FLOW_ROUND" in
  agent*) echo "round $FLOW_ROUND" >work; echo "Wrote round $FLOW_ROUND." ;;
  'reviewer 2') echo '{"verdict": "request_changes", "summary": "Not yet.", "findings": [{"severity": "major", "file": "work", "line": 1, "message": "Too short."}, {"severity": "minor", "message": "Dull."}]}' ;;
  'reviewer 3') echo 'It is still too short. {"verdict": "request_changes"}' ;;
  *) echo 'VERDICT: APPROVED' ;;
esac"#,
    );
    project.run(
        "
phases:
  build:
    prompt: Build it.
    check: test $FLOW_ROUND != 1 || { echo 1 test failed; exit 1; }
    review: {}
    max_rounds: 4
",
        0,
    );
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_silent_red_check_before_the_last_round() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "echo Done.");
    project.run(
        "
phases:
  build:
    prompt: Build it.
    check: test $FLOW_ROUND = 2
    max_rounds: 2
",
        0,
    );
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_check_that_fails_in_a_clean_worktree() {
    let project = project_with_fixed_commits();
    run_check_that_needs_an_ignored_file(&project);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_reply_that_does_not_fit_its_schema() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"case $prompt in Count*) echo '{}' ;; *) echo '{"count": 3}' ;; esac"#,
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
    insta::assert_snapshot!(prompts(&project));
}

/// The prompts of a reviewer that first gives this reply, and approves when it is asked again.
fn prompts_after_verdict(first_reply: &str) -> String {
    let project = project_with_fixed_commits();
    let script = format!(
        "case $prompt in 'You are reviewing'*) echo '{first_reply}' ;; *) {APPROVE} ;; esac"
    );
    stand_in_for_claude(&project, &script);
    project.run(
        "
phases:
  judge:
    review:
      subject: A short text.
      prompt: Is it short?
",
        0,
    );
    prompts(&project)
}

#[test]
fn a_review_with_no_verdict() {
    insta::assert_snapshot!(prompts_after_verdict("Hard to say."));
}

#[test]
fn an_approval_with_a_blocker() {
    let reply = r#"{"verdict": "approve", "findings": [{"severity": "blocker", "message": "It is wrong."}]}"#;
    insta::assert_snapshot!(prompts_after_verdict(reply));
}

#[test]
fn a_review_with_both_verdicts() {
    let reply = r#"{"verdict": "request_changes"} On second thoughts. {"verdict": "approve"}"#;
    insta::assert_snapshot!(prompts_after_verdict(reply));
}

#[test]
fn a_review_of_no_change() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        &format!("if [ $FLOW_ROLE = agent ]; then echo Nothing to do.; else {APPROVE}; fi"),
    );
    project.run(ONE_REVIEWED_PHASE, 0);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_review_outside_a_repository() {
    let project = Project::without_git();
    stand_in_for_claude(
        &project,
        &format!("if [ $FLOW_ROLE = agent ]; then echo Done.; else {APPROVE}; fi"),
    );
    project.run(ONE_REVIEWED_PHASE, 0);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_review_of_a_long_diff() {
    let project = project_with_fixed_commits();
    let work = "yes filler | head -n 20000 >long; echo Done.";
    stand_in_for_claude(
        &project,
        &format!("if [ $FLOW_ROLE = agent ]; then {work}; else {APPROVE}; fi"),
    );
    project.run(ONE_REVIEWED_PHASE, 0);
    let prompts = prompts(&project);
    let filler = Regex::new(r"(\+filler\n)+").unwrap();
    let summary = format!(
        "[{} lines of filler]\n",
        prompts.matches("+filler\n").count()
    );
    insta::assert_snapshot!(filler.replace(&prompts, summary));
}

#[test]
fn a_review_of_files_that_configure_agents() {
    let project = project_with_fixed_commits();
    project.write("CLAUDE.md", "Be careful.\n");
    project.write(
        ".claude/settings.json",
        r#"{"hooks": {"Stop": []}, "model": "opus"}"#,
    );
    project.write(".mcp.json", "{}\n");
    project.commit();
    let work = "echo Be quick. >CLAUDE.md; echo Done.";
    stand_in_for_claude(
        &project,
        &format!("if [ $FLOW_ROLE = agent ]; then {work}; else {APPROVE}; fi"),
    );
    project.run(ONE_REVIEWED_PHASE, 0);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn every_persona() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "echo Done.");
    let mut workflow = "phases:\n".to_owned();
    for file in fs::read_dir(Path::new(ROOT).join("templates/personas")).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        workflow +=
            &format!("  {name}:\n    agent:\n      persona: {name}\n    prompt: Look at it.\n");
    }
    project.cap(1).run(&workflow, 0);
    insta::assert_snapshot!(sorted_prompts(&project));
}

#[test]
fn a_conversation_that_another_harness_takes_up() {
    let project = project_with_fixed_commits();
    project.agent("designer", "echo Use a table.");
    stand_in_for_claude(&project, "echo Done.");
    project.run(
        "
phases:
  design:
    agent: designer
    prompt: Design it.
  build:
    needs: design
    continue: design
    agent: claude
    prompt: Build it.
",
        0,
    );
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn work_that_was_cut_short() {
    let project = project_with_fixed_commits();
    project.agent(
        "quitter",
        "[ -e half ] || { touch half; exit 1; }; echo Done.",
    );
    project.run(
        "
phases:
  build:
    agent: quitter
    prompt: Build it.
",
        1,
    );
    project.flow(&["resume"]).exits(0);
    insta::assert_snapshot!(project.note("quitter.1.prompt"));
}

#[test]
fn work_that_was_refused() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"case $prompt in Build*) ln -s "$PWD/README" link ;; esac; echo Done."#,
    );
    project.run(
        "
phases:
  build:
    prompt: Build it.
",
        0,
    );
    // The refused commit holds the worktree's path, so its id is random.
    let commit = Regex::new("[0-9a-f]{40}").unwrap();
    insta::assert_snapshot!(commit.replace_all(&prompts(&project), "[commit]"));
}

#[test]
fn an_answer_that_must_fit_a_schema_added_since() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
case "$FLOW_ROLE $FLOW_ROUND" in
  'agent 1') echo Three. ;;
  agent*) echo '{"count": 3}' ;;
esac"#,
    );
    let workflow = "
phases:
  count:
    prompt: Count the files.
    check: [no-such-program]
";
    project.run(workflow, 1);
    project.workflow(&workflow.replace(
        "check: [no-such-program]",
        "output_schema:\n      type: object",
    ));
    project.flow(&["resume", "--reload"]).exits(0);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_prompt_that_is_too_long_for_an_argument() {
    let project = project_with_fixed_commits();
    project.program("by-argument", r#"note argument "$1"; echo Done."#);
    project.write("long.md", "word ".repeat(30_000));
    project.run(
        r#"
harnesses:
  by-argument:
    command: [by-argument, "{{prompt}}"]
phases:
  build:
    agent: by-argument
    prompt_file: long.md
"#,
        0,
    );
    insta::assert_snapshot!(with_placeholders(&project, &project.note("argument")));
}

#[test]
fn a_prompt_that_gemini_would_rewrite() {
    let project = project_with_fixed_commits();
    let transcript = Path::new(ROOT).join("tests/transcripts/gemini/text.stdout");
    project.program(
        "gemini",
        &format!(r#"cat >"$NOTES/input"; cat '{}'"#, transcript.display()),
    );
    project.run(
        "
phases:
  build:
    agent: gemini
    prompt: Mention @README in the notes.
",
        0,
    );
    insta::assert_snapshot!(with_placeholders(&project, &project.note("input")));
}

#[test]
fn a_prompt_in_tmux() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "echo Unused.");
    project.program(
        "tmux",
        r#"cat "$(dirname "$FLOW_ANSWER_FILE")/prompt.md" >"$NOTES/input"; printf 'Done.\n## DONE\n' >"$FLOW_ANSWER_FILE""#,
    );
    project.run(
        "
phases:
  build:
    agent:
      model: claude
      transport: tmux
    prompt: Build it.
",
        0,
    );
    let prompt = with_placeholders(&project, &project.note("input"));
    let folder = Regex::new(r"\.flow-[0-9a-f]{8}").unwrap();
    insta::assert_snapshot!(folder.replace_all(&prompt, ".flow-[digest]"));
}

#[test]
fn a_probe() {
    let project = project_with_fixed_commits();
    project.agent("probed", "printf %s \"$prompt\" >\"$NOTES/input\"; echo OK");
    project.flow(&["doctor", "--probe"]).exits(0);
    insta::assert_snapshot!(project.note("input"));
}

#[test]
fn a_resolver() {
    let project = project_with_fixed_commits();
    run_join_with_a_conflict(&project);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_planner_and_its_workers() {
    let project = project_with_fixed_commits();
    let plan = serde_json::json!({ "tasks": [
        {
            "id": "parser",
            "summary": "Write the parser",
            "description": "It reads one line at a time.",
            "acceptance": ["It parses a line", "It has a test"],
            "files": ["parser", "tests"],
            "role": "backend",
            "estimate": "small",
        },
        { "id": "printer", "summary": "Write the printer", "depends_on": ["parser"] },
        { "id": "manual", "summary": "Write the manual", "depends_on": ["printer"] },
    ] });
    let script = format!(
        r#"
case "$FLOW_ROLE $FLOW_TASK: $prompt" in
  planner*'could not be used'*) echo '{plan}' ;;
  planner*'will not be asked again'*) echo '{{"tasks": []}}' ;;
  planner*) echo '{{"tasks": [{{"summary": "Wait", "depends_on": ["unknown"]}}]}}' ;;
  'worker parser'*) touch parser; echo Wrote the parser. ;;
  'worker printer'*) touch printer; echo 'There is no paper. {{"status": "stuck"}}' ;;
esac"#
    );
    stand_in_for_claude(&project, &script);
    project.run(
        "
phases:
  team:
    planner:
      prompt: Build a formatter.
      max_calls: 2
    workers:
      - roles: [backend]
        prompt: Work with care.
    check: test -e parser || { echo there is no parser; exit 1; }
",
        1,
    );
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_worker_that_needs_more_turns() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
case $prompt in
  '<assigned_task'*) echo '{"status": "perhaps"}' ;;
  'This is your last turn'*) touch work; echo '{"status": "done"}' ;;
  *) echo '{"status": "continue"}' ;;
esac"#,
    );
    project.run(
        "
phases:
  team:
    workers:
      - max_resumes: 3
    queue:
      tasks: [Do the task]
",
        0,
    );
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_worker_with_no_task() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "echo Nothing is needed.");
    project.run(
        "
phases:
  team:
    description: Keep the project tidy.
    workers:
      - can_plan: true
        max_resumes: 0
",
        0,
    );
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_worker_whose_work_conflicts() {
    let project = project_with_fixed_commits();
    run_swarm_with_a_conflict(&project);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_worker_whose_work_fails_in_the_merge_queue() {
    let project = project_with_fixed_commits();
    let second = "if [ $FLOW_ROUND = 1 ]; then touch clash; else mv clash harmless; fi";
    run_two_overlapping_tasks(&project, "touch shared", second);
    insta::assert_snapshot!(prompts(&project));
}

/// The prompts of a built-in workflow. Reviewers approve, and other calls run the script.
fn prompts_of_workflow(args: &[&str], script: &str) -> String {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        &format!("[ $FLOW_ROLE != reviewer ] || {{ {APPROVE}; return; }}\n{script}"),
    );
    project.cap(1).flow(args).exits(0);
    sorted_prompts(&project)
}

#[test]
fn the_workflow_task() {
    let args = ["run", "task", "goal=Add a greeting", "check=test -e work"];
    insta::assert_snapshot!(prompts_of_workflow(&args, "echo hello >work; echo Done."));
}

#[test]
fn the_command_prompt() {
    insta::assert_snapshot!(prompts_of_workflow(
        &["prompt", "Add a greeting"],
        "echo hello >work; echo Done."
    ));
}

#[test]
fn the_workflow_best_of() {
    let script = r#"
case "$FLOW_PHASE: $prompt" in
  attempts*) echo "$FLOW_PHASE" >work; echo Done. ;;
  *'There is no attempt'*) echo '{"best": 1}' ;;
  *) echo '{"best": 7}' ;;
esac"#;
    insta::assert_snapshot!(prompts_of_workflow(
        &["run", "best-of", "goal=Add a greeting", "count=2"],
        script
    ));
}

#[test]
fn the_workflow_bugfix() {
    let script = r#"
case $prompt in
  *'Now fix'*) touch fixed; echo Fixed. ;;
  'This bug'*) echo true >test.sh; echo '{"command": "sh test.sh"}' ;;
  *) echo 'test -e fixed || { echo not fixed; exit 1; }' >test.sh; echo '{"command": "sh test.sh"}' ;;
esac"#;
    insta::assert_snapshot!(prompts_of_workflow(
        &["run", "bugfix", "goal=It crashes"],
        script
    ));
}

#[test]
fn the_workflow_swarm() {
    let script = r#"
case $FLOW_ROLE in
  planner) echo '{"tasks": [{"id": "greet", "summary": "Write the greeting"}]}' ;;
  worker) echo hello >work; echo Done. ;;
esac"#;
    let args = [
        "run",
        "swarm",
        "goal=Add a greeting",
        "spec=It says hello.",
        "count=1",
    ];
    insta::assert_snapshot!(prompts_of_workflow(&args, script));
}

#[test]
fn the_workflow_review() {
    let args = ["run", "review", "text=A short text.", "goal=Be short"];
    insta::assert_snapshot!(prompts_of_workflow(&args, "echo Unused."));
}

#[test]
fn the_workflow_feature() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
case "$FLOW_PHASE $FLOW_ROLE" in
  'design agent') echo One file holds the greeting. ;;
  *planner) echo '{"tasks": [{"id": "greet", "summary": "Write the greeting"}]}' ;;
  'panel reviewer') echo '{"verdict": "request_changes", "findings": [{"severity": "major", "file": "work", "message": "Too short."}]}' ;;
  *reviewer) echo 'VERDICT: APPROVED' ;;
  *) echo hello >>work; echo Done. ;;
esac"#,
    );
    project
        .cap(1)
        .flow(&["run", "feature", "goal=Add a greeting", "count=1", "--yes"])
        .exits(0);
    insta::assert_snapshot!(sorted_prompts(&project));
}

#[test]
fn notes_revisions_questions_and_follow_ups() {
    let project = project_with_fixed_commits();
    talk_to_a_run(&project);
    insta::assert_snapshot!(prompts(&project));
}

#[test]
fn a_follow_up_to_a_swarm_whose_pull_request_was_closed() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "echo line >>work; echo Done.");
    let workflow = "
phases:
  team:
    workers: [{ prompt: Build the parser. }]
    queue: { tasks: [Read the tokens] }
land: { via: pr }
";
    project.on_github().run(workflow, 0);
    fs::remove_file(project.notes.join("prompts")).unwrap();
    fs::write(project.notes.join("state"), "CLOSED").unwrap();
    project.flow(&["continue", "Use a crate."]).exits(0);
    insta::assert_snapshot!(prompts(&project));
}
