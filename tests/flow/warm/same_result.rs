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

/// A check that builds each `.src` file, and then needs the build of `util.src`.
const NEEDS_UTIL: &str = "test=for file in *.src; do [ ! -e $file ] || touch build/$file.out; done; test -e build/util.src.out";

#[test]
fn the_build_of_a_file_that_the_agent_has_deleted_is_gone() {
    let project = warm_project();
    project.write("util.src", "x").commit();
    run(&project, &[CHANGES_README, NEEDS_UTIL], 0);
    run(&project, &["goal=rm util.src", NEEDS_UTIL], 1);
}

#[test]
fn a_list_of_gone_files_that_cannot_be_looked_up_is_not_taken_for_an_empty_one() {
    let project = warm_project();
    run(&project, &[CHANGES_README], 0);
    let clean = warm_folders(&project).pop().unwrap();
    let link = std::fs::read_to_string(clean.join(".git")).unwrap();
    let git_folder = link.trim().strip_prefix("gitdir: ").unwrap();
    let list = clean.join(git_folder).join("flow-gone-files");
    std::fs::remove_file(&list).unwrap();
    // A link to itself can be neither read nor looked up, even by root.
    std::os::unix::fs::symlink(&list, &list).unwrap();
    project
        .flow(&["run", CHANGES_README])
        .exits(1)
        .says("cannot read")
        .says("flow-gone-files");
}

#[test]
fn the_build_of_a_file_that_only_an_earlier_round_had_is_gone() {
    let project = warm_project();
    project.program(
        "work",
        "if [ $FLOW_ROUND = 1 ]; then touch util.src; else rm util.src; echo x >>README; fi",
    );
    project.agent("coder", "work; echo Done.");
    project
        .workflow(&CHECKED.replace("max_rounds: 1", "max_rounds: 2"))
        .commit();
    run(
        &project,
        &[&format!("{NEEDS_UTIL} || true; [ $FLOW_ROUND = 2 ]")],
        0,
    );
    project.program("work", "echo x >>README");
    run(&project, &[NEEDS_UTIL], 1);
}

#[test]
fn a_worktree_whose_setup_has_once_failed_is_not_kept() {
    let project = warm_project();
    project.project_file(&SETTINGS.replace("; done", "; done; [ ! -e broken ]"));
    project.program(
        "work",
        "echo left extra $FLOW_ROUND >Cargo.lock; touch broken; [ $FLOW_ROUND = 1 ] || rm broken",
    );
    project.agent("coder", "work; echo Done.");
    project
        .workflow(&CHECKED.replace("max_rounds: 1", "max_rounds: 2"))
        .commit();
    run(&project, &[], 0);
    project.program("work", "echo x >>README");
    run(&project, &["test=test -e deps/extra"], 1);
}

#[test]
fn a_copied_file_that_has_changed_or_gone_leaves_no_trace() {
    let project = warm_project();
    project
        .project_file(&SETTINGS.replace("mkdir -p deps;", "mkdir -p deps; cat .env >deps/config;"))
        .commit();
    run(&project, &[CHANGES_README], 0);
    project.write(".env", "MODE=the second\n");
    run(
        &project,
        &[CHANGES_README, "test=grep second deps/config"],
        0,
    );

    let running = project.spawn(&["run", "goal=await go; echo x >>README"]);
    project.await_lines("agents", 3);
    project.flow(&["kill"]).exits(0);
    running.finish().exits(4);
    std::fs::remove_file(project.dir.join("private/a/key")).unwrap();
    project.sign("go");
    project.flow(&["resume"]).exits(0);
    assert!(
        warm_folders(&project)
            .iter()
            .all(|it| !it.join("private/a/key").exists())
    );
}

#[test]
fn an_ignored_file_that_was_edited_between_runs_decides_nothing() {
    let project = warm_project();
    run(&project, &[CHANGES_README], 0);
    std::fs::write(warm_folders(&project)[1].join("deps/patched"), "x").unwrap();
    run(&project, &[CHANGES_README, "test=test -e deps/patched"], 1);
}

#[test]
fn a_template_reads_what_setup_made_in_an_earlier_run() {
    let project = warm_project();
    let reads = "  read: { needs: work, agent: coder, prompt: 'Read {{file \"deps/left\"}}' }\n";
    let unchecked = CHECKED.split("    check:").next().unwrap();
    project.workflow(&format!("{unchecked}{reads}")).commit();
    run(&project, &[], 0);
    run(&project, &[], 0);
    assert_eq!(project.lines("setups").len(), 1);
}

#[test]
fn init_keeps_no_worktrees_where_setup_may_build_the_projects_code_unseen() {
    for (scripts, is_on) in [
        (r#""test": "x""#, true),
        (
            r#""test": "x", "prepare": "tsc""#,
            cfg!(target_os = "linux"),
        ),
    ] {
        let project = Project::new();
        project
            .write("package.json", format!("{{\"scripts\": {{{scripts}}}}}"))
            .commit();
        project.flow(&["init", "--project"]).exits(0);
        assert_eq!(
            project
                .read(".flow/project.yaml")
                .contains("\n  keep_warm: 1"),
            is_on
        );
    }
}

#[test]
fn a_new_hard_link_to_an_installed_file_is_no_edit() {
    let project = warm_project();
    run(&project, &[CHANGES_README], 0);
    // pnpm does this to the files of one worktree when it installs the same package elsewhere.
    for (number, folder) in warm_folders(&project).iter().enumerate() {
        let link = project.notes.join(format!("link-{number}"));
        std::fs::hard_link(folder.join("deps/left"), link).unwrap();
    }
    let second = project.flow(&["run", CHANGES_README]).exits(0);
    second.omits("found work");
    assert_eq!(project.lines("setups").len(), 2);
}
