//! From `flow init` to a first checked branch.

use super::{RealProject, Sample, samples};
use crate::helpers::caveat_kinds;
use crate::support::assert_has;

/// In both runs the user's checkout is the opposite of the agent's work, so a check that tested the
/// checkout would give the wrong result.
fn a_fix_succeeds_and_a_break_fails(sample: &'static Sample) {
    let real = RealProject::new(sample);
    real.flow(&["doctor", "--project"])
        .exits(1)
        .says("✓  setup");
    real.set_agent("fix");
    let fixed = real.flow(&["prompt", "Fix it", "--json"]).exits(0).json();
    assert!(caveat_kinds(&fixed).is_empty(), "{fixed:#}");
    let branch = fixed["branch"].as_str().unwrap();
    let changed = real.project.git(&["diff", "--name-only", "main", branch]);
    assert_eq!(changed.lines().count(), 2, "{changed}");

    real.project.git(&["merge", "-q", branch]);
    let doctor = real.flow(&["doctor", "--project"]).exits(0);
    doctor.omits("note:");
    real.set_agent(sample.break_code);
    let broken = real.flow(&["prompt", "Break it", "--json"]).exits(1).json();
    assert_has(&broken["phases"]["task"]["error"], "three");
}

#[test]
#[ignore = "needs uv, and installs packages"]
fn with_uv() {
    a_fix_succeeds_and_a_break_fails(&samples::UV);
}

#[test]
#[ignore = "needs Python, and installs packages"]
fn with_pip_and_an_editable_install() {
    a_fix_succeeds_and_a_break_fails(&samples::PIP);
}

#[test]
#[ignore = "needs npm"]
fn with_npm() {
    a_fix_succeeds_and_a_break_fails(&samples::NPM);
}

#[test]
#[ignore = "builds a crate many times"]
fn with_cargo() {
    a_fix_succeeds_and_a_break_fails(&samples::CARGO);
}
