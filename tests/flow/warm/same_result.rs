//! Nothing that an earlier run left in a warm worktree decides a later one.

use super::{CHECKED, SETTINGS, run, warm_folders, warm_project};
use crate::support::*;

const LEAVES_A_FILE: &str = "goal=mkdir -p build; touch build/passed deps/patched; echo x >>README";
const CHANGES_README: &str = "goal=echo y >>README";

#[test]
fn no_check_or_command_finds_what_an_earlier_runs_agent_left() {
    let with_clean =
        |clean| CHECKED.replace("      env:", &format!("      clean: {clean}\n      env:"));
    let as_command = CHECKED.replace("    check:\n", "  test:\n      needs: work\n");
    for workflow in [
        with_clean("auto"),
        with_clean("true"),
        with_clean("false"),
        as_command,
    ] {
        for left in ["build/passed", "deps/patched"] {
            let project = warm_project();
            project.workflow(&workflow).commit();
            let folder = left.split('/').next().unwrap();
            let goal = format!("goal=mkdir -p {folder}; touch {left}; echo x >>README");
            run(&project, &[&goal], 0);
            run(
                &project,
                &[CHANGES_README, &format!("test=test -e {left}")],
                1,
            );
            run(&project, &[CHANGES_README, "test=test -e deps/left"], 0);
        }
    }
}

#[test]
fn a_workflow_of_commands_keeps_its_own_builds_but_not_an_agents() {
    let project = warm_project();
    let build =
        "phases: { a: { run: 'mkdir -p build; ls build | note found $(cat); touch build/cache' } }";
    project.write("build.yaml", build).commit();
    run(&project, &[LEAVES_A_FILE], 0);
    for _ in 0..2 {
        project.flow(&["run", "build.yaml"]).exits(0);
    }
    assert_eq!(project.note("found").replace("\n", ";"), ";cache;");
}

#[test]
fn a_template_does_not_read_an_earlier_runs_ignored_file() {
    let project = warm_project();
    let reads = "  read: { needs: work, agent: coder, prompt: 'Read {{file \"build/passed\"}}' }\n";
    let unchecked = CHECKED.split("    check:").next().unwrap();
    project.workflow(&format!("{unchecked}{reads}")).commit();
    run(&project, &[LEAVES_A_FILE], 0);
    let second = run(&project, &[CHANGES_README], 1);
    assert_has(&second["phases"]["read"]["error"], "an earlier run left");
}

#[test]
fn a_changed_lock_file_or_command_installs_from_nothing() {
    let project = warm_project();
    run(&project, &[CHANGES_README], 0);
    project.write("Cargo.lock", "right\n").commit();
    run(
        &project,
        &[
            CHANGES_README,
            "test=test -e deps/right && ! test -e deps/left",
        ],
        0,
    );
    // The same holds when it is the agent that drops a package.
    run(
        &project,
        &["goal=echo up >Cargo.lock", "test=test -e deps/right"],
        1,
    );

    run(&project, &[CHANGES_README], 0);
    project
        .project_file(SETTINGS.split("  setup").next().unwrap())
        .commit();
    run(&project, &[CHANGES_README, "test=test -e deps"], 1);
}

#[test]
fn on_another_branch_the_build_of_a_file_that_is_gone_is_gone_too() {
    let project = warm_project();
    let builds = "for file in *.src; do [ ! -e $file ] || touch build/$file.out; done";
    let test = format!("test={builds}; test -e build/feature.src.out");
    project.git(&["checkout", "-qb", "feature"]);
    project.write("feature.src", "x").commit();
    run(&project, &[CHANGES_README, &test], 0);
    project.git(&["checkout", "-q", "main"]);
    run(&project, &[CHANGES_README, &test], 1);
    assert_eq!(project.lines("setups").len(), 2);
}

#[test]
fn removing_the_copies_follows_no_link_to_the_users_own() {
    let project = warm_project();
    let goal = format!(
        "goal=rm -r private/a; ln -s {}/private/a private/a; echo x >>README",
        project.dir.display()
    );
    run(&project, &[&goal], 0);
    assert_eq!(project.read("private/a/key"), "x");
}

#[test]
fn two_runs_at_once_never_share_one() {
    let project = warm_project();
    let start = || project.spawn(&["run", "--json", "goal=await go; echo $FLOW_RUN >>README"]);
    let running = [start(), start(), start()];
    project.await_lines("agents", 3);
    project.sign("go");
    for ended in running.map(Running::finish) {
        let run = ended.exits(0).json();
        let expected = format!("hello\n{}", run["id"].as_str().unwrap());
        assert_eq!(project.show(&run["commit"], "README").trim(), expected);
    }
    let mut folders = project.lines("agents");
    folders.sort();
    folders.dedup();
    assert_eq!(folders.len(), 3);
    assert_eq!(warm_folders(&project).len(), 2);
    assert_eq!(project.worktrees().len(), 2);
}
