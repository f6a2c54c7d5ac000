//! Whether runs' work has reached its target branch, for `flow stats --by workflow`.

use serde_json::Value;

use super::priced_agent;
use crate::helpers::set_git_identity;
use crate::support::*;

/// Each run makes two commits, for $1 each, which add lines to the middle of the file that its input names.
fn project() -> Project {
    let project = Project::new();
    set_git_identity(&project);
    let insert = r#"sed "s/^c$/c\\
$FLOW_PHASE/" "$prompt" >new; mv new "$prompt"; echo Done."#;
    priced_agent(&project, "bot", 1.0, insert);
    for file in ["one", "two", "three", "four"] {
        project.write(file, "a\nb\nc\nd\n");
    }
    project.workflow(
        "
inputs: { file: {} }
defaults: { agent: bot }
phases:
  first: { prompt: '{{inputs.file}}' }
  second: { prompt: '{{inputs.file}}', needs: first }
",
    );
    project.commit();
    project
}

/// Gives the run's branch.
fn change(project: &Project, file: &str, flags: &[&str]) -> String {
    let input = format!("file={file}");
    let run = project.flow(&[&["run", "--json", &input], flags].concat());
    run.exits(0).json()["branch"].as_str().unwrap().to_owned()
}

fn row(project: &Project) -> Value {
    let stats = project.flow(&["stats", "--by", "workflow", "--json"]);
    stats.exits(0).json()[0].clone()
}

fn squash(project: &Project, branch: &str) {
    project.git(&["merge", "-q", "--squash", branch]);
    project.commit();
}

#[test]
fn a_merge_a_squash_and_a_rebase_each_count_even_where_nearby_lines_have_changed() {
    let project = project();
    let [merged, squashed, rebased, half_taken] =
        ["one", "two", "three", "four"].map(|file| change(&project, file, &[]));
    let before = row(&project);
    assert_eq!([&before["landed"], &before["ended_with_target"]], [0, 4]);
    assert_eq!(before["cost_per_landed"], Value::Null);

    for file in ["one", "two", "three", "four"] {
        project.write(file, "A\nb\nc\nd\n");
    }
    project.commit();
    project.git(&["merge", "-q", "--no-edit", &merged]);
    assert_eq!(row(&project)["landed"], 1);
    squash(&project, &squashed);
    assert_eq!(row(&project)["landed"], 2);
    project.git(&["cherry-pick", &format!("{rebased}~2..{rebased}")]);
    project.git(&["cherry-pick", &format!("{half_taken}~1")]);
    project.git(&["branch", "-qD", &squashed, &rebased]);

    // All four runs cost $8, and three landed.
    let after = row(&project);
    assert_eq!(
        [&after["runs"], &after["succeeded"], &after["landed"]],
        [4, 4, 3]
    );
    assert_eq!(after["cost_usd"], 8.0);
    assert_eq!(after["cost_per_landed"], 8.0 / 3.0);
    insta::assert_snapshot!(project.flow(&["stats", "--by", "workflow"]).stdout);
}

#[test]
fn of_two_runs_with_the_same_change_only_one_has_landed() {
    let project = project();
    let squashed = change(&project, "one", &[]);
    change(&project, "one", &[]);
    let merged = change(&project, "two", &[]);
    // Another history makes other commits, even within the same second.
    change(&project, "two", &["--history", "squash"]);
    squash(&project, &squashed);
    project.git(&["merge", "-q", "--no-edit", &merged]);
    assert_eq!(row(&project)["landed"], 2);
}

#[test]
fn tidy_work_is_known_by_its_trailers_after_an_edit_and_on_a_remote() {
    let project = project();
    let branch = change(&project, "one", &["--history", "tidy"]);
    project.git(&["switch", "-q", "--detach"]);
    project.git(&["merge", "-q", "--squash", &branch]);
    project.write("one", "Edited while merging\n");
    project.git(&["commit", "-qa", "--no-edit"]);
    assert_eq!(row(&project)["landed"], 0);
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    assert_eq!(row(&project)["landed"], 1);
}

#[test]
fn a_squash_that_keeps_only_one_of_its_trailers_counts_for_that_run() {
    let project = project();
    let branch = change(&project, "one", &["--history", "tidy"]);
    project.git(&["merge", "-q", "--squash", &branch]);
    project.git(&["commit", "-qC", &branch]);
    assert_eq!(row(&project)["landed"], 1);
}

#[test]
fn a_run_that_merges_itself_has_landed_until_that_is_undone() {
    let project = project();
    let before = project.git(&["rev-parse", "HEAD"]);
    change(&project, "one", &["--land", "merge"]);
    assert_eq!(row(&project)["landed"], 1);
    project.git(&["reset", "-q", "--hard", &before]);
    assert_eq!(row(&project)["landed"], 0);
}

#[test]
fn one_unpriced_call_leaves_the_cost_of_each_only_a_lower_limit() {
    let project = project();
    project.agent("free", "echo Done.");
    change(&project, "one", &["--land", "merge"]);
    project
        .flow(&["run", "file=two", "--agent", "bot=free"])
        .exits(0);
    let row = row(&project);
    assert_eq!([&row["landed"], &row["unpriced_calls"]], [1, 2]);
    assert_eq!(row["cost_per_landed"], Value::Null);
    project
        .flow(&["stats", "--by", "workflow"])
        .says("at least $2.00");
}

#[test]
fn where_git_cannot_tell_the_figure_is_absent_and_the_run_is_named() {
    let project = project();
    let branch = change(&project, "one", &[]);
    std::fs::remove_dir_all(project.dir.join(".git")).unwrap();
    project.git(&["init", "-q", "-b", "main"]);
    project.write("other", "").commit();
    assert_eq!(row(&project)["landed"], Value::Null);
    let id = branch.trim_start_matches("flow/");
    let stats = project.flow(&["stats", "--by", "workflow"]).exits(0);
    stats.says(&format!("cannot tell whether the work of {id}"));
}
