//! `sandbox` on a phase, and in a workflow that another uses.

use super::project;
use crate::support::*;

/// A project whose program `look` prints which of the files `a` and `b` of the home folder it sees.
pub fn project_with_two_files() -> Project {
    let project = project();
    project.write("../a", "a").write("../b", "b");
    project.program("look", "cat ~/a ~/b 2>/dev/null; echo .");
    project
}

const CALLED: &str = r#"
sandbox: { read: ~/b }
phases: { wide: { run: look }, open: { run: look, sandbox: false } }
outputs: { seen: "phases.wide.output + ' ' + phases.open.output" }
"#;

#[test]
#[ignore = "needs bubblewrap"]
fn a_phase_widens_the_sandbox_or_turns_it_off_for_itself_alone() {
    let project = project_with_two_files();
    project.write("called.yaml", CALLED);
    let workflow = r#"
sandbox: true
workspace: { setup: 'test "$(look)" = .' }
phases:
  open: { run: look, sandbox: false }
  group:
    sandbox: { read: ~/a }
    phases: { inner: { run: look }, wider: { run: look, sandbox: { read: ~/b } } }
    outputs: { seen: "phases.inner.output + ' ' + phases.wider.output" }
  called: { uses: ./called.yaml }
  plain: { needs: [open, group, called], run: look }
"#;
    let phases = &project.run(workflow, 0)["phases"];
    assert_eq!(phases["open"]["output"], "ab.");
    assert_eq!(phases["group"]["output"]["seen"], "a. ab.");
    assert_eq!(phases["called"]["output"]["seen"], "b. ab.");
    assert_eq!(phases["plain"]["output"], ".");
    let dry_run = project.flow(&["run", "--dry-run"]).exits(0);
    dry_run.says("sandbox: off").says("read: ~/a, ~/b;");

    let required = project.flow(&["run", "--sandbox", "--json"]).exits(0);
    let phases = &required.says("is ignored").json()["phases"];
    assert_eq!(phases["open"]["output"], ".");
    assert_eq!(phases["group"]["output"]["seen"], ". .");
    assert_eq!(phases["called"]["output"]["seen"], ". .");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_phase_with_its_own_sandbox_confines_its_setup_its_check_and_its_follow_up() {
    let project = project_with_two_files();
    project.agent("bot", "look >>seen; echo done");
    let workflow = r#"
workspace: { setup: 'test "$(look)" = .' }
phases:
  work: { agent: bot, prompt: x, check: 'test "$(look)" = .', sandbox: true }
"#;
    project.run(workflow, 0);
    let run = project
        .flow(&["continue", "more", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.show(&run["branch"], "seen"), ".\n.");

    std::fs::remove_file(project.root.join("bin/bwrap")).unwrap();
    project.flow(&["run"]).exits(2).says("not installed");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_fetched_workflow_can_turn_the_sandbox_on_but_cannot_widen_its_callers() {
    let project = project_with_two_files();
    let library = Project::new();
    library.write("called.yaml", CALLED).commit();
    let address = format!("file://{}//called.yaml@main", library.dir.display());
    let phases = format!("phases: {{ called: {{ uses: '{address}' }} }}");
    let seen = |run: serde_json::Value| run["phases"]["called"]["output"]["seen"].clone();
    assert_eq!(seen(project.run(&phases, 0)), "b. ab.");
    let with_sandbox = format!("sandbox: true\n{phases}");
    assert_eq!(seen(project.run(&with_sandbox, 0)), ". .");
    project
        .flow(&["validate"])
        .says("on the phase that uses it");
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_stays_outside_a_phases_sandbox_is_pointed_out() {
    let project = project();
    let phases = "phases: { confined: { run: 'true', sandbox: true }, open: { run: 'true' } }";
    project.workflow(&format!("land: {{ check: 'true' }}\n{phases}"));
    let dry_run = project.flow(&["run", "--dry-run"]).exits(0);
    dry_run
        .says("`land.check` runs outside the sandbox")
        .says("sandbox: off");
}
