//! `guard.protect`, `guard.max_file_size` and `--allow`.

use serde_json::Value;

use crate::helpers::{caveat_kinds, set_git_identity};
use crate::support::*;

const WORKFLOW: &str = r#"
phases:
  work:
    agent: bot
    prompt: Work.
    check: note checks $FLOW_ROUND
    max_rounds: 2
"#;

/// A project whose file `ci/build.yml` is protected, and whose agent runs `script` in each round.
fn guarded(script: &str) -> Project {
    let project = Project::new();
    set_git_identity(&project);
    project.project_file("guard: { protect: [ci/**], max_file_size: 1kB }");
    project.write("ci/build.yml", "run the tests\n");
    project.workflow(WORKFLOW).commit();
    project.agent(
        "bot",
        &format!("note turns $FLOW_ROUND\n{script}\necho Done."),
    );
    project
}

fn run(project: &Project, code: i32) -> Value {
    project.flow(&["run", "--json"]).exits(code).json()
}

#[test]
fn each_way_to_touch_a_protected_file_fails_before_the_check() {
    for (script, file) in [
        ("echo skip >ci/build.yml", "ci/build.yml"),
        ("rm -f ci/build.yml", "ci/build.yml"),
        ("mv ci/build.yml elsewhere", "ci/build.yml"),
        ("echo skip >ci/new.yml", "ci/new.yml"),
        ("rm -rf ci; ln -s elsewhere ci", "ci/build.yml"),
        ("echo skip >ci/build.yml; git commit -qam x", "ci/build.yml"),
    ] {
        let project = guarded(script);
        let run = run(&project, 1);
        assert_has(&run["reason"], &format!("{file} is protected"));
        assert_has(&run["reason"], &format!("--allow {file}"));
        assert_eq!(project.note("checks"), "", "{script}");
    }
}

#[test]
fn an_agent_is_told_the_rules_first_and_passes_once_it_undoes_a_breach() {
    let script = "touch work
        if [ $FLOW_ROUND = 1 ]; then echo skip >ci/build.yml
        else git show HEAD~:ci/build.yml >ci/build.yml; fi";
    let project = guarded(script);
    let run = run(&project, 0);
    assert_has(project.note("bot.1.prompt"), "patterns: ci/**");
    assert_has(project.note("bot.2.prompt"), "- ci/build.yml is protected");
    assert_eq!(project.lines("checks"), ["2"]);
    assert!(caveat_kinds(&run).is_empty());
}

#[test]
fn neither_yes_nor_on_exhausted_nor_an_edited_project_file_lifts_the_guard() {
    let script = format!("echo skip >ci/build.yml; echo '{{}}' >.flow/project.yaml; {APPROVE}");
    let project = guarded(&script);
    let lenient = "    review: { candidates: [bot] }\n    on_exhausted: accept\n";
    project.workflow(&format!("{WORKFLOW}{lenient}"));
    project.flow(&["run", "--yes"]).exits(1);
}

#[test]
fn allow_gives_the_caveat_waived_and_covers_only_its_files() {
    let project = guarded("echo skip >ci/build.yml; touch ci/other.yml");
    let some = project.flow(&["run", "--json", "--allow", "build.yml"]);
    let some = some.exits(1).json();
    assert_has(&some["reason"], "rounds: ci/other.yml is protected;");
    let all = project.flow(&["run", "--json", "--allow", "ci"]);
    assert_eq!(caveat_kinds(&all.exits(0).json()), ["waived"]);
}

#[test]
fn resuming_with_allow_pays_for_no_more_turns() {
    let project = guarded("echo skip >ci/build.yml");
    run(&project, 1);
    let resumed = project.flow(&["resume", "--allow", "ci/build.yml"]);
    resumed.exits(0).says("`--allow` let it break the guard");
    assert_eq!(project.lines("turns"), ["1", "2"]);
}

#[test]
fn resuming_a_swarm_with_allow_pays_for_no_more_turns() {
    let project = guarded("echo skip >ci/build.yml");
    let workflow = r#"
phases:
  build:
    workers: [{ agent: bot }]
    queue: { tasks: [One], max_attempts: 1 }
    max_rounds: 1
"#;
    assert_has(&project.run(workflow, 1)["reason"], "--allow ci/build.yml");
    let resumed = project.flow(&["resume", "--json", "--allow", "ci"]);
    assert_eq!(caveat_kinds(&resumed.exits(0).json()), ["waived"]);
    assert_eq!(project.lines("turns"), ["1"]);
}

#[test]
fn a_commands_change_and_a_persons_merged_commits_are_not_judged() {
    let project = guarded("git merge -q --no-edit theirs; touch work");
    project.git(&["switch", "-qc", "theirs"]);
    project.write("ci/theirs.yml", "x".repeat(5000)).commit();
    project.git(&["switch", "-q", "main"]);
    let workflow = r#"
phases:
  generate: { run: echo more >>ci/build.yml }
  work: { needs: generate, agent: bot, prompt: Merge their branch. }
"#;
    let run = project.run(workflow, 0);
    assert!(
        project
            .files(&run["branch"])
            .contains(&"ci/theirs.yml".to_owned())
    );
    assert_eq!(project.lines("turns"), ["1"]);
}

#[test]
fn an_agents_own_commit_is_judged_however_it_was_merged() {
    for script in [
        "git switch -qc side$FLOW_ROUND; echo $FLOW_ROUND >ci/build.yml; git commit -qam x
         git switch -q --detach HEAD~; git merge -q --no-ff --no-edit side$FLOW_ROUND",
        "echo $FLOW_ROUND >ci/build.yml; git add -A
         made=$(git commit-tree -p HEAD -m x $(git write-tree))
         git reset -q --hard; git merge -q $made",
    ] {
        let run = run(&guarded(script), 1);
        assert_has(&run["reason"], "ci/build.yml is protected");
    }
}

#[test]
fn a_lone_tag_protects_literal_paths_in_a_called_workflow_too() {
    let project = guarded("echo weaker >'case[1].txt'");
    project.write("inner.yaml", "phases: { a: { agent: bot, prompt: x } }");
    let workflow = r#"
phases:
  write: { run: "echo strict >'case[1].txt'" }
  fix:
    needs: write
    uses: ./inner.yaml
    guard: { protect: "{{phases.write.changed}}" }
"#;
    assert_has(
        &project.run(workflow, 1)["reason"],
        "case[1].txt is protected",
    );
}

#[test]
fn a_large_file_fails_and_one_that_was_removed_is_not_in_the_branchs_history() {
    let project = guarded("yes | head -c 1001 >dump");
    assert_has(
        &run(&project, 1)["reason"],
        "dump has 1.0 kB, over the limit",
    );

    let script = "touch work; rm -f dump; [ $FLOW_ROUND = 2 ] || yes | head -c 5000 >dump";
    let project = guarded(script);
    let run = run(&project, 0);
    let branch = run["branch"].as_str().unwrap();
    assert_eq!(
        project.git(&["log", "--format=%h", branch, "--", "dump"]),
        ""
    );
    assert_eq!(project.show(&run["branch"], "work"), "");
}

#[test]
fn a_large_file_may_shrink_or_move_but_not_grow() {
    for (script, code) in [
        ("yes | head -c 4000 >data", 0),
        ("mv data moved", 0),
        ("echo more >>data", 1),
    ] {
        let project = guarded(script);
        project.write("data", "x".repeat(5000)).commit();
        run(&project, code);
    }
}

#[test]
fn without_isolation_a_guard_that_cannot_be_judged_is_a_caveat() {
    let project = guarded("echo skip >ci/build.yml");
    let run = project.run(&format!("workspace: {{ isolation: none }}{WORKFLOW}"), 0);
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);
}

#[test]
fn a_guard_that_could_never_match_is_a_mistake() {
    let project = Project::new();
    for (guard, words) in [
        ("protect: ['!README']", "makes an exception"),
        ("protect: ['src/{{inputs.goal}}']", "has a tag in it"),
        (r"protect: ['.github\workflows']", "has a backslash"),
        ("protect: ['a[']", "is not a glob"),
        ("max_file_size: big", "is not a size"),
    ] {
        project.project_file(&format!("guard: {{ {guard} }}"));
        project.flow(&["validate"]).exits(2).says(words);
    }
}
