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
