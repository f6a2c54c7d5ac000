//! Warm worktrees through crashes, moved projects, a full disk, and conversations that go on.

use super::{CHECKED, SETTINGS, run, warm_folders, warm_project};
use crate::helpers::run_id;
use crate::support::*;

#[test]
fn a_crashed_run_keeps_its_own_until_it_is_resumed() {
    let project = warm_project();
    let slow_setup = SETTINGS.replace(
        "mkdir -p deps;",
        "case $PWD in *clean*) await go ;; esac; mkdir -p deps;",
    );
    project.project_file(&slow_setup).commit();
    let running = project.spawn(&["run", "goal=echo first >work; await go"]);
    project.await_lines("agents", 1);
    project.await_lines("setups", 2);
    running.signal(libc::SIGKILL);
    let crashed = run_id(&project.view());

    project
        .flow(&["cleanup", "--warm", "--force"])
        .exits(0)
        .says("Nothing to remove");
    let other = run(&project, &["goal=test -e work || echo second >work"], 0);
    assert_eq!(project.show(&other["commit"], "work").trim(), "second");
    project.sign("go");
    let resumed = project
        .flow(&["resume", &crashed, "--json"])
        .exits(0)
        .json();
    assert_eq!(project.show(&resumed["commit"], "work").trim(), "first");
    assert_eq!(project.lines("agents").len(), 2);
    // No engine saw the clean one's first setup end, so only the agent's one is kept.
    assert_eq!(warm_folders(&project).len(), 1);
}

#[test]
fn a_killed_run_ends_the_setup_beside_its_agent_and_cleanup_frees_its_worktrees() {
    let project = warm_project();
    let slow_setup = SETTINGS.replace(
        "mkdir -p deps;",
        "case $PWD in *clean*) await go ;; esac; mkdir -p deps;",
    );
    project.project_file(&slow_setup).commit();
    let running = project.spawn(&["run", "goal=await go"]);
    project.await_lines("agents", 1);
    project.await_lines("setups", 2);
    running.signal(libc::SIGKILL);
    project.flow(&["kill"]).exits(0);
    project.await_no_processes();
    project.flow(&["cleanup", "--force"]).exits(0);
    assert_eq!(project.worktrees().len(), 0);
    project.sign("go");
    run(&project, &[], 0);
    assert_eq!(warm_folders(&project).len(), 2);
}

#[test]
fn one_whose_record_or_git_folder_is_lost_is_made_anew() {
    let project = warm_project();
    let leaves = "goal=mkdir build && touch build/old && echo x >>README";
    run(&project, &[leaves], 0);
    for record in project.state.join("warm").read_dir().unwrap() {
        std::fs::write(record.unwrap().path(), "{\"cut").unwrap();
    }
    assert!(!run(&project, &[leaves], 0)["branch"].is_null());
    std::fs::remove_dir_all(project.dir.join(".git")).unwrap();
    project.git(&["init", "-q", "-b", "main"]);
    project.commit();
    assert!(!run(&project, &[leaves], 0)["branch"].is_null());
    assert_eq!(project.lines("setups").len(), 6);
}

#[test]
fn a_moved_project_gets_its_own_and_those_of_a_deleted_one_can_be_removed() {
    let mut project = warm_project();
    run(&project, &[], 0);
    let moved = project.root.join("moved");
    std::fs::rename(&project.dir, &moved).unwrap();
    project.dir = moved;
    run(&project, &[], 0);
    assert_eq!(warm_folders(&project).len(), 4);
    std::fs::remove_dir_all(&project.dir).unwrap();
    project.dir = project.root.clone();
    project.flow(&["cleanup", "--warm"]).exits(0);
    assert_eq!(project.worktrees().len(), 0);
}

#[test]
#[ignore = "mounts a small file system, which needs Linux and root or user namespaces"]
fn a_disk_that_fills_during_setup_leaves_no_half_installed_worktree_to_the_next_run() {
    let project = warm_project();
    let fills = "mkdir -p deps; touch deps/half; [ -e $NOTES/room ] || { cat /dev/zero >deps/ballast; }; rm deps/half;";
    let settings = SETTINGS.replace("mkdir -p deps;", &format!("test ! -e deps/half; {fills}"));
    project.project_file(&settings).commit();
    let script = format!(
        "config=$(cat $FLOW_HOME/config.yaml)
         {mount} -t tmpfs -o size=8m none $FLOW_HOME
         echo \"$config\" >$FLOW_HOME/config.yaml
         {FLOW} run && exit 1
         {mount} -o remount,size=16m $FLOW_HOME
         {FLOW} cleanup --force; note room
         {FLOW} run 'test=test -e deps/left && ! test -e deps/ballast' && {FLOW} run",
        mount = which::which("mount").unwrap().display()
    );
    let mut unshare = project.command(which::which("unshare").unwrap());
    Running::start(unshare.args(["-rm", "sh", "-c", &script]))
        .finish()
        .exits(0);
}

/// A project whose coder is a CLI with sessions. It notes its folder, and whether it is resumed.
fn with_sessions() -> Project {
    let project = warm_project();
    let script = format!(
        r#"prompt=$(cat); case $* in *--resume*) how=resumed ;; *) how=new ;; esac
           note turns $how $PWD
           case $prompt in *hold*) await go ;; esac
           echo $FLOW_RUN >>README; cat {ROOT}/tests/transcripts/claude/text.stdout"#
    );
    project.program("claude", &script);
    project
        .workflow(&CHECKED.replace("agent: coder", "agent: claude"))
        .commit();
    project
}

#[test]
fn a_conversation_goes_on_in_its_worktree_or_begins_anew_if_another_run_has_that() {
    let project = with_sessions();
    let id = run_id(&run(&project, &[], 0));
    project.flow(&["continue", "More.", "--run", &id]).exits(0);
    let other = project.spawn(&["run", "goal=hold"]);
    project.await_lines("turns", 3);
    project
        .flow(&["continue", "And more.", "--run", &id])
        .exits(0);
    project.sign("go");
    other.finish().exits(0);
    let warm = warm_folders(&project)[0].display().to_string();
    let turns = project.lines("turns");
    assert_eq!(
        turns[..3],
        ["new", "resumed", "new"].map(|how| format!("{how} {warm}"))
    );
    assert!(
        turns[3].starts_with("new ") && turns[3].contains(&id),
        "{turns:?}"
    );
}

#[test]
fn a_failed_run_is_opened_where_its_conversation_began() {
    let project = with_sessions();
    run(&project, &["test=test -e by-hand"], 1);
    let warm = warm_folders(&project).remove(0);
    project
        .flow(&["open"])
        .exits(0)
        .says(warm.to_str().unwrap())
        .says("--resume");
    std::fs::write(warm.join("by-hand"), "mine").unwrap();
    let opened = run_id(&project.view());
    run(&project, &[], 0);
    let resumed = project.flow(&["resume", &opened, "--json"]).exits(0).json();
    assert_eq!(project.show(&resumed["commit"], "by-hand"), "mine");
}

#[test]
fn an_edit_between_runs_outlives_a_move_or_a_new_clone_of_the_project() {
    let mut project = warm_project();
    run(&project, &[], 0);
    let agents = warm_folders(&project).remove(0);
    std::fs::write(agents.join("by-hand"), "mine").unwrap();
    let (first_place, moved) = (project.dir.clone(), project.root.join("moved"));
    std::fs::rename(&first_place, &moved).unwrap();
    project.dir = moved;
    project
        .flow(&["cleanup", "--warm"])
        .exits(0)
        .says("only copy");
    project.git(&["clone", "-q", ".", first_place.to_str().unwrap()]);
    project.dir = first_place;
    project
        .write(".env", "MODE=first\n")
        .write("private/a/key", "x");
    run(&project, &[], 0);
    assert!(project.keeps("by-hand"));
}

#[test]
fn one_that_a_person_has_had_open_goes_to_no_other_run() {
    let project = with_sessions();
    run(&project, &["test=test -e by-hand"], 1);
    let opened = warm_folders(&project).remove(0);
    project.flow(&["open"]).exits(0);
    std::fs::write(opened.join("by-hand"), "mine").unwrap();
    project.flow(&["resume"]).exits(0);
    assert!(!opened.exists());
}
