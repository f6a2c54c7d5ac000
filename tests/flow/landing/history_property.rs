//! Whatever the graph, its swarms and its conflicts, `tidy` ends in the checked files, with no merge
//! commit and nothing from a rejected round. The seeds are fixed.

use serde_json::{Map, Value, json};

use super::history::log;
use crate::support::*;

const SEEDS: u64 = 16;

/// Its prompt's words say what it does. A `sloppy` one first leaves a file that the check rejects,
/// and a `clashing` one edits the line that all such agents edit.
const AUTHOR: &str = r#"
name=$(echo "$FLOW_PHASE$FLOW_TASK" | tr -d '[]/')
if grep -q '^<<<' shared; then
  grep -v '^[<=>]\{7\}' shared | sort -u >sorted; mv sorted shared
elif [ ! -e "$name" ] && echo "$prompt" | grep -q clashing; then
  echo "$name" >>shared; sort -u -o shared shared
fi
rm -f rejected
if [ $FLOW_ROUND = 1 -a $FLOW_ROLE != resolver ] && echo "$prompt" | grep -q sloppy; then touch rejected; fi
[ $FLOW_ROLE = resolver ] || echo work >>"$name"
printf '<flow-commit>\nWork of %s\n</flow-commit>\nDone.\n' "$name"
"#;

fn random_task(random: &mut fastrand::Rng) -> String {
    let traits = ["sloppy", "clashing"].into_iter().filter(|_| random.bool());
    format!("Work: {}", Vec::from_iter(traits).join(" "))
}

fn random_phase(random: &mut fastrand::Rng, may_be_group: bool) -> Value {
    let check = "test ! -e rejected";
    let mut phase = json!({ "agent": "author", "prompt": random_task(random), "check": check });
    match random.u8(..8) {
        0 => phase["for_each"] = json!([1, 2]),
        1 => phase["repeat"] = json!({ "until": "iteration == 2", "max": 2 }),
        2 => phase["propagate"] = false.into(),
        3 => {
            let tasks: Vec<_> = (0..3)
                .map(|n| json!({ "id": format!("t{n}"), "summary": random_task(random) }))
                .collect();
            let workers = json!([{ "agent": "author", "count": 3 }]);
            phase = json!({ "workers": workers, "queue": { "tasks": tasks }, "check": check, "max_rounds": 6 });
        }
        4 if may_be_group => phase = json!({ "phases": random_graph(random, "inner", 2, false) }),
        _ => {}
    }
    phase
}

fn random_graph(
    random: &mut fastrand::Rng,
    prefix: &str,
    size: usize,
    has_groups: bool,
) -> Map<String, Value> {
    let mut phases = Map::new();
    for number in 0..size {
        let mut phase = random_phase(random, has_groups);
        phase["needs"] = phases
            .keys()
            .filter(|_| random.u8(..3) == 0)
            .cloned()
            .collect();
        phases.insert(format!("{prefix}{number}"), phase);
    }
    phases
}

/// Gives how many commits the run's branch has.
fn check_seed(seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let project = Project::new();
    project.write("shared", "").commit().agent("author", AUTHOR);
    let size = random.usize(2..6);
    let mut phases = random_graph(&mut random, "p", size, true);
    let needs = Vec::from_iter(phases.keys().cloned());
    let last = json!({ "needs": needs, "agent": "author", "prompt": "Work", "check": "true" });
    phases.insert("last".to_owned(), last);
    let workflow = json!({ "workspace": { "resolver": "author" }, "phases": phases, "land": { "history": "tidy" } });
    let run = project.run(&workflow.to_string(), 0);

    let case = format!("seed {seed}: {workflow}");
    let checked = format!(
        "{}^{{tree}}",
        run["phases"]["last"]["commit"].as_str().unwrap()
    );
    let trees = log(&project, &run, "%T");
    assert_eq!(
        trees.last(),
        Some(&project.git(&["rev-parse", &checked])),
        "{case}"
    );
    assert!(
        log(&project, &run, "%P").iter().all(|it| !it.contains(' ')),
        "{case}"
    );
    for tree in trees.iter().map(|tree| Value::from(&**tree)) {
        assert!(
            !project.files(&tree).contains(&"rejected".to_owned()),
            "{case}"
        );
        assert!(!project.show(&tree, "shared").contains("<<<"), "{case}");
    }
    // Each piece of work has a file of its own, and must be named by exactly one commit.
    let messages = log(&project, &run, "%B").join("\n") + "\n";
    for file in project
        .files(&run["branch"])
        .iter()
        .filter(|it| *it != "shared")
    {
        let mentions = messages.matches(&format!("Work of {file}\n")).count();
        assert_eq!(mentions, 1, "{file} in {messages}\n{case}");
    }
    trees.len()
}

#[test]
fn tidy_always_ends_in_the_checked_tree_in_one_line() {
    let commits: usize = (0..SEEDS).map(check_seed).sum();
    // One commit for each run would pass all else.
    assert!(commits > 3 * SEEDS as usize, "{commits}");
}
