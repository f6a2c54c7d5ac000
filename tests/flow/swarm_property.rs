//! Random task graphs, conflicts and failures, held to what a swarm promises.
//!
//! These few cases merge with real git. The engine's own tests run thousands more in memory.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::*;

/// What a task's worker does, besides adding a line to the task's own file.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Plain,
    /// Appends to a shared file, and resolves the conflicts.
    Conflicts,
    /// Appends to it, and leaves the markers.
    NeverResolves,
    /// Two such fail the check together, until one of them gives way.
    Clashes,
    NeverYields,
    CrashesOnce,
    AlwaysCrashes,
    IsStuck,
    IsRejected,
    ChangesNothing,
}

use Way::*;

impl Way {
    fn must_fail(self) -> bool {
        matches!(self, AlwaysCrashes | IsStuck | IsRejected)
    }

    fn may_fail(self) -> bool {
        self.must_fail() || matches!(self, NeverResolves | NeverYields)
    }
}

fn worker() -> String {
    format!(
        r#"note calls $FLOW_TASK
[ $FLOW_ROUND != 1 ] || note "saw.$FLOW_TASK" $(ls)
[ $FLOW_ROUND != 1 ] || [ $WAY = ChangesNothing ] || echo once >>$FLOW_TASK
case $WAY-$FLOW_ROUND in
  Conflicts-1|NeverResolves-1) echo $FLOW_TASK >>shared ;;
  Conflicts-*) {RESOLVE} ;;
  Clashes-1|NeverYields-1) touch claim.$FLOW_TASK ;;
  Clashes-*) rm -f claim.$FLOW_TASK ;;
  CrashesOnce-*) mkdir $NOTES/crashed.$FLOW_TASK 2>/dev/null && exit 1 ;;
  AlwaysCrashes-*) exit 1 ;;
  IsStuck-*) echo '{{"status": "stuck"}}'; exit ;;
esac
echo done"#
    )
}

const CHECK: &str = "[ $(ls | grep -c ^claim) -le 1 ] && note green $(git rev-parse 'HEAD^{tree}')";

fn tasks() -> impl Strategy<Value = Vec<(Way, Vec<usize>, u8)>> {
    let ways = [
        Plain,
        Conflicts,
        Conflicts,
        Conflicts,
        NeverResolves,
        Clashes,
        Clashes,
        NeverYields,
    ];
    let ways = [
        &ways[..],
        &[
            CrashesOnce,
            AlwaysCrashes,
            IsStuck,
            IsRejected,
            ChangesNothing,
        ],
    ]
    .concat();
    // A dependency may be on any task, so there are cycles, or on one that is not there.
    let depends_on = prop_oneof![3 => Just(vec![]), 2 => prop::collection::vec(0..9_usize, 1..3)];
    prop::collection::vec((prop::sample::select(ways), depends_on, 0..3_u8), 4..10)
}

proptest! {
    #![proptest_config(Config { cases: 8, rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 30, ..Config::default() })]

    #[test]
    fn every_swarm_ends_with_each_task_accounted_for_and_every_commit_green(tasks in tasks(), workers in 1..7_usize) {
        let project = Project::new();
        project.agent("bot", &worker()).agent("judge", &format!("[ $WAY = IsRejected ] && echo VERDICT: NEEDS_CHANGES || {APPROVE}"));
        let id = |index: &usize| format!("t{index}");
        let listed = tasks.iter().enumerate().map(|(index, (way, needs, priority))| {
            json!({ "id": id(&index), "summary": format!("{way:?}"), "depends_on": needs.iter().map(id).collect::<Value>(), "priority": priority })
        });
        let workflow = json!({ "phases": { "build": {
            "workers": [{ "agent": "bot", "count": workers }],
            "queue": { "tasks": listed.collect::<Value>() },
            "env": { "WAY": "{{task.summary}}" },
            "check": CHECK,
            "review": { "candidates": "judge" },
        } } });
        let ran = project.cap(6).workflow(&workflow.to_string()).flow(&["run", "--json"]);
        let (run, said) = (ran.json(), ran.all());
        let results = run["phases"]["build"]["output"]["tasks"].as_array().unwrap();
        prop_assert_eq!(results.len(), tasks.len());

        let files = project.files(&run["commit"]);
        let is_complete = |index: &usize| results.get(*index).is_some_and(|task| task["status"] == "complete");
        for (index, (way, needs, _)) in tasks.iter().enumerate() {
            let (name, result) = (id(&index), &results[index]);
            let allowed: &[&str] = match way {
                _ if !needs.iter().all(is_complete) => &["blocked"],
                way if way.must_fail() => &["failed"],
                way if way.may_fail() => &["complete", "failed"],
                _ => &["complete"],
            };
            prop_assert!(allowed.contains(&result["status"].as_str().unwrap()), "{result}\n{said}");
            prop_assert!(result["attempts"].as_u64() <= Some(2));
            let is_merged = is_complete(&index) && *way != ChangesNothing;
            prop_assert_eq!(files.contains(&name), is_merged, "{}", said);
            prop_assert!(!is_merged || project.show(&run["commit"], &name) == "once");
            if matches!(way, Conflicts | NeverResolves) && files.contains(&"shared".to_owned()) {
                let lines = project.show(&run["commit"], "shared");
                prop_assert_eq!(lines.lines().filter(|line| *line == name).count(), usize::from(is_merged));
                prop_assert!(!lines.contains(['<', '=', '>']));
            }
            for seen in project.lines(&format!("saw.{name}")) {
                prop_assert!(needs.iter().all(|need| tasks[*need].0 == ChangesNothing || seen.split(' ').any(|file| file == id(need))));
            }
        }
        let has_succeeded = results.iter().all(|task| task["status"] != "failed") && (0..tasks.len()).any(|index| is_complete(&index));
        prop_assert_eq!(ran.code, Some(i32::from(!has_succeeded)), "{}", said);
        let green = project.lines("green");
        for tree in project.git(&["log", "--first-parent", "--format=%T", run["commit"].as_str().unwrap()]).lines() {
            prop_assert!(green.iter().any(|checked| checked == tree), "the tree {tree} never passed the check\n{said}");
        }
    }
}
