//! Random graphs with random failures, run on mocked agents and held to a plain model of the rules.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};

use crate::support::*;

#[derive(Clone, Debug)]
struct Phase {
    /// Of each earlier phase, whether it is a need.
    needs: Vec<bool>,
    if_needs: &'static str,
    is_wanted: bool,
    allow_failure: bool,
    propagate: bool,
    /// Whether each call fails. More than one makes it a `for_each`.
    failures: Vec<bool>,
    sequential: bool,
}

fn phases() -> impl Strategy<Value = Vec<Phase>> {
    use prop::bool::weighted;
    let if_needs =
        prop::sample::select(&["succeeded", "succeeded", "succeeded", "failed", "ended"][..]);
    let failures = prop_oneof![3 => prop::collection::vec(weighted(0.25), 1), 1 => prop::collection::vec(weighted(0.25), 3)];
    let parts = (
        prop::collection::vec(weighted(0.35), 9),
        if_needs,
        weighted(0.85),
        weighted(0.3),
        weighted(0.8),
        failures,
        weighted(0.5),
    );
    let phase = parts.prop_map(
        |(needs, if_needs, is_wanted, allow_failure, propagate, failures, sequential)| Phase {
            needs,
            if_needs,
            is_wanted,
            allow_failure,
            propagate,
            failures,
            sequential,
        },
    );
    prop::collection::vec(phase, 2..9)
}

fn needs_of(phases: &[Phase], index: usize) -> Vec<usize> {
    (0..index)
        .filter(|earlier| phases[index].needs[*earlier])
        .collect()
}

/// Each call writes one file, named after it.
fn write(project: &Project, phases: &[Phase], total: u32) {
    let (mut written, mut replies) = (Map::new(), Vec::new());
    for (index, phase) in phases.iter().enumerate() {
        let needs: Vec<_> = needs_of(phases, index)
            .iter()
            .map(|need| format!("p{need}"))
            .collect();
        let mut keys = json!({ "prompt": "x", "if": phase.is_wanted, "allow_failure": phase.allow_failure, "propagate": phase.propagate });
        if !needs.is_empty() {
            (keys["needs"], keys["if_needs"]) = (needs.into(), phase.if_needs.into());
        }
        let is_fan = phase.failures.len() > 1;
        if is_fan {
            (keys["for_each"], keys["sequential"]) =
                (phase.failures.clone().into(), phase.sequential.into());
        }
        for (item, fails) in phase.failures.iter().enumerate() {
            let path = if is_fan {
                format!("p{index}/each[{item}]")
            } else {
                format!("p{index}")
            };
            let mut rule = json!({ "phase": path, "files": { format!("p{index}-{item}"): "x" } });
            if *fails {
                rule["fail"] = "unknown".into();
            }
            replies.push(rule);
        }
        written.insert(format!("p{index}"), keys);
    }
    project.write(
        "flow.json",
        json!({ "concurrency": { "total": total }, "phases": written }).to_string(),
    );
    project.write("mock.json", json!({ "replies": replies }).to_string());
}

type Files = BTreeSet<String>;

struct Expected {
    status: &'static str,
    passes_on: Files,
    /// Each call that is made: its own file, and those that it starts with.
    calls: Vec<(String, Files)>,
}

fn model(phases: &[Phase]) -> Vec<Expected> {
    let mut all: Vec<Expected> = Vec::new();
    for (index, phase) in phases.iter().enumerate() {
        let needs = needs_of(phases, index);
        let start: Files = needs
            .iter()
            .flat_map(|need| all[*need].passes_on.clone())
            .collect();
        let any_failed = needs
            .iter()
            .any(|need| ["failed", "blocked"].contains(&all[*need].status));
        let is_obstructed = needs.iter().any(|need| {
            all[*need].status == "blocked"
                || (all[*need].status == "failed" && !phases[*need].allow_failure)
        });
        let mut expected = Expected {
            status: "succeeded",
            passes_on: start.clone(),
            calls: Vec::new(),
        };
        if phase.if_needs == "succeeded" && is_obstructed {
            expected.status = "blocked";
        } else if !phase.is_wanted
            || (phase.if_needs == "failed" && !needs.is_empty() && !any_failed)
        {
            expected.status = "skipped";
        } else {
            let mut made = start.clone();
            for (item, fails) in phase.failures.iter().enumerate() {
                expected.calls.push((
                    format!("p{index}-{item}"),
                    if phase.sequential {
                        made.clone()
                    } else {
                        start.clone()
                    },
                ));
                if *fails {
                    expected.status = "failed";
                    if phase.sequential {
                        break;
                    }
                } else {
                    made.insert(format!("p{index}-{item}"));
                }
            }
            expected.passes_on = if phase.propagate { made } else { start };
        }
        all.push(expected);
    }
    all
}

fn time(value: &Value) -> Option<jiff::Timestamp> {
    value.as_str().map(|text| text.parse().unwrap())
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(7), max_shrink_iters: 40, failure_persistence: None, ..Config::default() })]

    #[test]
    fn random_graphs_follow_the_rules(phases in phases(), total in 1..4_u32) {
        let project = Project::new();
        write(&project, &phases, total);
        let ran = project.flow(&["run", "--mock", "mock.json", "--json"]);
        let (run, expected) = (ran.json(), model(&phases));

        let fails = expected.iter().zip(&phases).any(|(expected, phase)| expected.status == "failed" && !phase.allow_failure);
        prop_assert_eq!(ran.code, Some(i32::from(fails)));
        prop_assert_eq!(&run["calls"], expected.iter().map(|phase| phase.calls.len()).sum::<usize>());
        let result: Files = expected.iter().flat_map(|phase| phase.passes_on.clone()).collect();
        prop_assert_eq!(run["branch"].is_null(), result.is_empty());
        prop_assert_eq!(Files::from_iter(project.files(&run["commit"])), result);
        for (index, expected) in expected.iter().enumerate() {
            let actual = &run["phases"][format!("p{index}")];
            prop_assert_eq!(&actual["status"], expected.status, "p{}", index);
            for (item, (own, start)) in expected.calls.iter().enumerate() {
                let commit = &actual["items"].get(item).unwrap_or(actual)["commit"];
                prop_assert_eq!(Files::from_iter(project.files(commit)), start.iter().chain([own]).cloned().collect::<Files>());
                prop_assert!(project.keeps(own));
            }
            for need in needs_of(&phases, index) {
                let times = time(&run["phases"][format!("p{need}")]["ended_at"]).zip(time(&actual["started_at"]));
                prop_assert!(times.is_none_or(|(need_ended, started)| need_ended <= started));
            }
        }
        let mut running = 0;
        for event in project.flow(&["events"]).stdout.lines() {
            running += i64::from(event.contains(r#""type":"call_started""#)) - i64::from(event.contains(r#""type":"call_ended""#));
            prop_assert!(running <= i64::from(total));
        }
    }
}
