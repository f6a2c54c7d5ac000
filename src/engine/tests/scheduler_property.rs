//! Random graphs with random failures and crashes, held to a plain model of the scheduler's rules.

use std::collections::BTreeSet;

use proptest::bool::weighted;
use proptest::prelude::*;
use serde_json::{Map, json};

use super::fake_history::Files;
use super::simulation::{Circumstances, compile_workflow, simulate};
use crate::base::damaged_text::config;
use crate::model::PhaseStatus::{Blocked, Failed, Skipped, Succeeded};
use crate::model::{Failure, FailureKind, PhaseStatus, Request, RunStatus};

const MAX_PHASES: usize = 8;

#[derive(Clone, Debug)]
struct Phase {
    /// The indices of the earlier phases that it needs.
    needs: Vec<usize>,
    if_needs: &'static str,
    is_wanted: bool,
    allow_failure: bool,
    propagate: bool,
    /// Whether each of its calls fails. With more than one, the phase has a `for_each`.
    failures: Vec<bool>,
    sequential: bool,
}

prop_compose! {
    fn any_phase()(
        is_need in prop::collection::vec(weighted(0.35), MAX_PHASES),
        if_needs in prop_oneof![3 => Just("succeeded"), 1 => Just("failed"), 1 => Just("ended")],
        is_wanted in weighted(0.85),
        allow_failure in weighted(0.3),
        propagate in weighted(0.8),
        failures in prop_oneof![
            3 => prop::collection::vec(weighted(0.25), 1),
            1 => prop::collection::vec(weighted(0.25), 3),
        ],
        sequential in any::<bool>(),
    ) -> Phase {
        let needs = (0..MAX_PHASES).filter(|index| is_need[*index]).collect();
        Phase { needs, if_needs, is_wanted, allow_failure, propagate, failures, sequential }
    }
}

fn any_graph() -> impl Strategy<Value = Vec<Phase>> {
    prop::collection::vec(any_phase(), 2..=MAX_PHASES).prop_map(|mut phases| {
        for (index, phase) in phases.iter_mut().enumerate() {
            phase.needs.retain(|need| *need < index);
        }
        phases
    })
}

fn id_of(index: usize) -> String {
    format!("p{index}")
}

/// The path of one of a phase's calls, which is also the name of the one file that the call writes.
fn call_name(phases: &[Phase], index: usize, item: usize) -> String {
    match phases[index].failures.len() {
        1 => id_of(index),
        _ => format!("{}/each[{item}]", id_of(index)),
    }
}

fn workflow_of(phases: &[Phase]) -> String {
    let mut written = Map::new();
    for (index, phase) in phases.iter().enumerate() {
        let mut keys = json!({
            "agent": "claude",
            "prompt": "Work.",
            "if": phase.is_wanted,
            "allow_failure": phase.allow_failure,
            "propagate": phase.propagate,
        });
        if !phase.needs.is_empty() {
            keys["needs"] = phase.needs.iter().copied().map(id_of).collect();
            keys["if_needs"] = phase.if_needs.into();
        }
        if phase.failures.len() > 1 {
            keys["for_each"] = phase.failures.clone().into();
            keys["sequential"] = phase.sequential.into();
        }
        written.insert(id_of(index), keys);
    }
    json!({ "phases": written }).to_string()
}

fn failing_calls(phases: &[Phase]) -> Names {
    let mut failing = Names::new();
    for (index, phase) in phases.iter().enumerate() {
        for (item, fails) in phase.failures.iter().enumerate() {
            if *fails {
                failing.insert(call_name(phases, index, item));
            }
        }
    }
    failing
}

type Names = BTreeSet<String>;

fn names_of(files: &Files) -> Names {
    files.keys().cloned().collect()
}

/// What the rules say of one phase.
struct Expected {
    status: PhaseStatus,
    /// The files that it passes on.
    passed_on: Names,
    /// The name of each call that it makes, and the files that the call starts with.
    calls: Vec<(String, Names)>,
}

fn expect_phase(phases: &[Phase], earlier: &[Expected]) -> Expected {
    let index = earlier.len();
    let phase = &phases[index];
    let needs = || {
        phase
            .needs
            .iter()
            .map(|need| (&phases[*need], &earlier[*need]))
    };
    let start: Names = needs()
        .flat_map(|(_, need)| need.passed_on.clone())
        .collect();
    let any_failed = needs().any(|(_, need)| matches!(need.status, Failed | Blocked));
    let is_blocked = needs().any(|(phase, need)| {
        need.status == Blocked || (need.status == Failed && !phase.allow_failure)
    });
    let mut expected = Expected {
        status: Succeeded,
        passed_on: start.clone(),
        calls: Vec::new(),
    };
    if phase.if_needs == "succeeded" && is_blocked {
        return Expected {
            status: Blocked,
            ..expected
        };
    }
    let awaits_failure = phase.if_needs == "failed" && !phase.needs.is_empty();
    if !phase.is_wanted || (awaits_failure && !any_failed) {
        return Expected {
            status: Skipped,
            ..expected
        };
    }
    let mut made = start.clone();
    for (item, fails) in phase.failures.iter().enumerate() {
        let name = call_name(phases, index, item);
        let starting_files = if phase.sequential { &made } else { &start };
        expected.calls.push((name.clone(), starting_files.clone()));
        if !fails {
            made.insert(name);
            continue;
        }
        expected.status = Failed;
        if phase.sequential {
            break;
        }
    }
    if phase.propagate {
        expected.passed_on = made;
    }
    expected
}

fn check(phases: &[Phase], circumstances: &Circumstances) {
    let failing = failing_calls(phases);
    let behaviour = |request: &Request, files: &mut Files| {
        files.insert(request.phase.clone(), String::new());
        if failing.contains(&request.phase) {
            return Err(Failure::new(FailureKind::Unknown, "it was told to fail"));
        }
        Ok("Done.".to_owned())
    };
    let plan = compile_workflow(&workflow_of(phases)).unwrap();
    let run = simulate(&plan, circumstances, &behaviour);

    let mut expected = Vec::new();
    for _ in phases {
        expected.push(expect_phase(phases, &expected));
    }
    let mut should_fail = false;
    for (index, phase) in phases.iter().enumerate() {
        let result = run.result_of(&id_of(index));
        assert_eq!(result.status, expected[index].status, "{}", id_of(index));
        should_fail |= result.status == Failed && !phase.allow_failure;
        for need in &phase.needs {
            let need_ended_at = run.result_of(&id_of(*need)).ended_at;
            assert!(result.started_at.is_none() || need_ended_at <= result.started_at);
        }
    }
    let status = if should_fail {
        RunStatus::Failed
    } else {
        RunStatus::Succeeded
    };
    assert_eq!(run.ending.status, status);

    // However the engine crashed, each call was made exactly once, on exactly the right files.
    let mut expected_calls: Vec<_> = expected.iter().flat_map(|it| it.calls.clone()).collect();
    let calls = run.calls.iter();
    let mut calls: Vec<_> = calls
        .map(|call| (call.request.phase.clone(), names_of(&call.starting_files)))
        .collect();
    expected_calls.sort();
    calls.sort();
    assert_eq!(calls, expected_calls);

    let expected_files: Names = expected.into_iter().flat_map(|it| it.passed_on).collect();
    assert_eq!(names_of(&run.final_files()), expected_files);
}

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn random_graphs_follow_the_rules(
        phases in any_graph(),
        circumstances in Circumstances::any(30),
    ) {
        check(&phases, &circumstances);
    }
}
