//! A `setup` that builds the project's own code leaves no old build for a check.

use super::{run, warm_project};
use crate::support::*;

/// It copies the `.txt` files of `src/` into `build/`.
const BUILDS: &str = "note setups $PWD; mkdir -p build; cp src/*.txt build/";

fn project_with_setup(keep_warm: u32, setup: &str) -> Project {
    let project = warm_project();
    project
        .real_tool("cp")
        .write("src/a.txt", "good\n")
        .project_file(&format!(
            "check: {{ clean: true }}\nworkspace:\n  keep_warm: {keep_warm}\n  setup: {setup}\n"
        ))
        .commit();
    project
}

#[test]
fn a_check_tests_the_build_of_the_agents_commit() {
    let changes = [
        ("echo bad >src/a.txt", "! grep -r bad build"),
        ("echo bad >src/b.txt", "! grep -r bad build"),
        ("mv src/a.txt src/b.txt", "test -e build/a.txt"),
    ];
    for (change, test) in changes {
        let project = project_with_setup(1, BUILDS);
        let test = format!("test={test}");
        let failed = run(&project, &[&format!("goal={change}"), &test], 1);
        assert_has(&failed["phases"]["work"]["error"], "check");
        run(&project, &["goal=echo x >>README", &test], 0);
    }
}

#[test]
fn a_change_that_setup_does_not_read_leaves_the_worktrees_warm() {
    let project = project_with_setup(1, BUILDS);
    for _ in 0..2 {
        run(&project, &["goal=echo $FLOW_RUN >>README"], 0);
    }
    assert_eq!(project.lines("setups").len(), 2);
}

#[test]
fn the_user_is_told_which_file_made_setup_run_again() {
    let project = project_with_setup(1, BUILDS);
    project
        .flow(&["run", "goal=echo better >src/a.txt"])
        .exits(0)
        .says("`workspace.setup` runs again, because it depends on `src/a.txt`");
}

#[test]
fn a_list_of_watched_files_is_the_whole_list() {
    let project = project_with_setup(1, &format!("{{ run: '{BUILDS}', watch: [Cargo.lock] }}"));
    run(&project, &["goal=echo better >src/a.txt"], 0);
    assert_eq!(project.lines("setups").len(), 2);
}

#[test]
fn without_warm_worktrees_a_second_round_is_checked_on_its_own_build() {
    let project = project_with_setup(0, BUILDS);
    let workflow = r#"
phases:
  work:
    agent: rounds
    prompt: Work.
    max_rounds: 2
    check: grep good build/a.txt && test $FLOW_ROUND = 2
"#;
    let script = "if [ $FLOW_ROUND = 1 ]; then echo x >>README; else echo bad >src/a.txt; fi";
    project.agent("rounds", &format!("{script}; echo Done."));
    project.run(workflow, 1);
}

#[test]
fn a_new_kind_of_file_and_a_link_that_leads_elsewhere_are_built_too() {
    let changes = [
        "echo bad >src/first.json",
        "mkdir src/new; echo bad >src/new/a.txt",
        "ln -sf ../bad src/link",
    ];
    for change in changes {
        let project = project_with_setup(1, "cp -rL src build");
        std::os::unix::fs::symlink("a.txt", project.dir.join("src/link")).unwrap();
        project.write("bad", "bad\n").commit();
        let inputs = [&format!("goal={change}"), "test=! grep -r bad build"];
        let failed = run(&project, &inputs, 1);
        assert_has(&failed["phases"]["work"]["error"], "check");
    }
}

#[test]
fn a_new_file_beside_a_script_that_setup_runs_leaves_the_worktrees_warm() {
    let project = project_with_setup(1, "sh src/install.sh");
    project.write("src/install.sh", "note setups").commit();
    run(&project, &["goal=touch src/new.sh"], 0);
    assert_eq!(project.lines("setups").len(), 2);
}

/// Like uv, it reuses its cached build until the manifest is newer.
const BUILDS_IF_NEWER: &str = "cache=$NOTES/cache-$(basename $PWD); read -r _ <src/a.txt; \
    [ $cache -nt Cargo.lock ] || { sleep 0.05; cp src/a.txt $cache; }; mkdir -p build; cp $cache build/a";

#[test]
fn an_installer_that_goes_by_the_time_of_the_manifest_builds_again() {
    let project = project_with_setup(1, BUILDS_IF_NEWER);
    let inputs = ["goal=echo bad >src/a.txt", "test=! grep -r bad build"];
    let failed = run(&project, &inputs, 1);
    assert_has(&failed["phases"]["work"]["error"], "check");
}

#[test]
fn the_build_of_a_setup_that_then_failed_is_not_reused() {
    let fails_once = "! grep fails src/a.txt || [ -e $NOTES/failed ] || { note failed; exit 1; }";
    let workflow = r#"
phases:
  work: { agent: rounds, prompt: Work., max_rounds: 2, check: "! grep -r bad build" }
"#;
    let script = "if [ $FLOW_ROUND = 1 ]; then echo fails; else echo bad; fi >src/a.txt";
    for keep_warm in [0, 1] {
        let project = project_with_setup(keep_warm, &format!("{BUILDS_IF_NEWER}; {fails_once}"));
        project.agent("rounds", &format!("{script}; echo Done."));
        let failed = project.run(workflow, 1);
        assert_eq!(project.lines("failed").len(), 1);
        assert_has(&failed["phases"]["work"]["error"], "build/a:bad");
    }
}

#[test]
fn a_setup_that_changes_a_tracked_file_does_so_in_every_run() {
    let project = project_with_setup(1, "echo generated >src/a.txt");
    for _ in 0..2 {
        let ran = run(&project, &["goal=echo x >>README"], 0);
        assert_eq!(project.show(&ran["commit"], "src/a.txt"), "generated");
    }
}

/// Has an agent run one script in each round.
fn with_rounds(project: &Project, scripts: &[&str], check: &str) {
    let cases = scripts.iter().zip(1..);
    let cases = cases.map(|(script, round)| format!("{round}) {script} ;; "));
    let cases: String = cases.collect();
    project.agent(
        "rounds",
        &format!("case $FLOW_ROUND in {cases} esac; echo Done."),
    );
    let rounds = scripts.len();
    project.workflow(&format!(
        "phases:\n  work: {{ agent: rounds, prompt: Work., max_rounds: {rounds}, check: {check} }}\n"
    ));
}

#[test]
fn what_only_a_failed_setup_has_made_is_gone_before_the_next_check() {
    for keep_warm in [0, 1] {
        let project = project_with_setup(keep_warm, "sh src/a.txt");
        project.write("src/a.txt", "true\n").commit();
        let scripts = [
            "echo 'mkdir -p build; false' >src/a.txt",
            "echo : >src/a.txt",
        ];
        with_rounds(&project, &scripts, "test -e build");
        let failed = project.flow(&["run"]).exits(1);
        failed.says("the check still fails after 2 rounds");
    }
}

#[test]
fn what_a_setup_had_made_when_flow_was_killed_is_gone_before_the_next_check() {
    for keep_warm in [0, 1] {
        let project = project_with_setup(keep_warm, "sh src/a.txt");
        project.write("src/a.txt", "true\n").commit();
        let builds_once = "echo '[ -e $NOTES/built ] || { mkdir build; touch $NOTES/built; \
            until [ -e $NOTES/killed ]; do sleep 0.05; done; }' >src/a.txt";
        with_rounds(&project, &[builds_once], "test -e build");
        let running = Running::start(project.command(FLOW).arg("run"));
        wait_until("the build", || project.notes.join("built").exists());
        running.signal(libc::SIGKILL);
        project.sign("killed");
        project
            .flow(&["resume"])
            .exits(1)
            .says("the check still fails");
    }
}

#[test]
fn a_check_in_the_agents_worktree_tests_the_build_of_the_agents_commit() {
    for clean in ["auto", "false"] {
        for (text, exit_code) in [("bad", 1), ("better", 0)] {
            let project = project_with_setup(0, BUILDS);
            let test = if exit_code == 0 { "better" } else { "good" };
            let check = format!("{{ run: grep {test} build/a.txt, clean: {clean} }}");
            with_rounds(&project, &[&format!("echo {text} >src/a.txt")], &check);
            project.flow(&["run"]).exits(exit_code);
        }
    }
}

/// Like make, it opens only the sources that are newer than their builds.
const BUILDS_WHAT_IS_NEWER: &str = "mkdir -p build; cd src; for file in *.txt; do \
    [ ! $file -nt ../build/$file ] || cp $file ../build; done";

#[test]
fn a_second_setup_with_nothing_to_build_does_not_spare_the_clean_check() {
    let project = project_with_setup(0, BUILDS_WHAT_IS_NEWER);
    project.write("src/b.txt", "good\n").commit();
    let check = "{ run: test -e build/a.txt, clean: auto }";
    with_rounds(&project, &["rm src/a.txt"], check);
    project.flow(&["run"]).exits(1).says("on the commit alone");
}

#[test]
fn a_source_that_only_an_earlier_setup_has_read_still_counts() {
    let project = project_with_setup(0, BUILDS_WHAT_IS_NEWER);
    project.write("src/b.txt", "good\n").commit();
    let scripts = ["echo better >src/a.txt", "echo better >src/b.txt"];
    let check = "{ run: grep better build/b.txt, clean: false }";
    with_rounds(&project, &scripts, check);
    project.flow(&["run"]).exits(0);
}
