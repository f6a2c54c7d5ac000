//! An `agent` that is a lone tag over `item` or `phases`.

use crate::support::*;

/// A project with the harnesses `small` and `large`, which note their calls and write a file.
fn project() -> Project {
    let project = Project::new();
    let script = r#"note calls "$FLOW_PHASE $FLOW_MODEL"; touch "by-$FLOW_MODEL"; echo done"#;
    project.agent("small", script).agent("large", script);
    project
}

fn sorted_calls(project: &Project) -> Vec<String> {
    let mut calls = project.lines("calls");
    calls.sort();
    calls
}

const ITEMS: &str = r#"
agents:
  looker: { model: "large:a", access: read }
phases:
  port:
    for_each: [{ model: "small:b" }, { model: looker }, { model: [large, small] }]
    agent: "{{item.model}}"
    prompt: Port it.
"#;

#[test]
fn each_item_has_its_own_agent_with_that_agents_access() {
    let project = project();
    let run = project.run(ITEMS, 0);
    assert_eq!(
        sorted_calls(&project),
        [
            "port/each[0] small:b",
            "port/each[1] large:a",
            "port/each[2] large"
        ]
    );
    assert_eq!(project.files(&run["branch"]), ["by-large", "by-small:b"]);
    project
        .flow(&["run", "--dry-run"])
        .says("agent: {{item.model}}");
}

#[test]
fn the_agent_flag_rebinds_what_a_tag_names() {
    let project = project();
    project.workflow(ITEMS);
    project.flow(&["run", "--agent", "small=large:c"]).exits(0);
    assert_eq!(sorted_calls(&project)[0], "port/each[0] large:c");
}

#[test]
fn a_mistake_in_a_listed_item_is_found_before_the_run() {
    let project = project();
    project.workflow(&ITEMS.replace("model: looker", "model: lookr"));
    let refused = project.flow(&["validate"]).exits(2);
    refused
        .says("flow.yaml:6:38")
        .says("did you mean `looker`?");

    project.workflow(&ITEMS.replace("model: looker", "model: codex"));
    project.flow(&["run"]).exits(2).says("`port` cannot run");
    assert!(project.lines("calls").is_empty());
}

#[test]
fn a_phase_chooses_the_agent_but_cannot_give_it_access() {
    let project = project();
    let workflow = r#"
phases:
  choose:
    run: |
      echo '["large", {"model": "large", "access": "full"}, "nobody", null]'
    output_schema: { type: array }
  work:
    needs: choose
    for_each: phases.choose.output
    agent: ["{{item}}", small]
    prompt: Do it.
"#;
    let run = project.run(workflow, 1);
    assert_eq!(sorted_calls(&project), ["work/each[0] large"]);
    let items = &run["phases"]["work"]["items"];
    assert_has(&items[1]["error"], "is not a model string");
    assert_has(&items[2]["error"], "no agent or harness `nobody`");
    assert_has(&items[3]["error"], "`{{item}}` gives null");
}

#[test]
fn only_an_agent_phase_takes_such_a_tag() {
    let project = project();
    let workflow = r#"
phases:
  work:
    for_each: [small]
    agent: small
    prompt: Do it.
    review: { candidates: ["{{item}}"] }
"#;
    project.workflow(workflow);
    project
        .flow(&["validate"])
        .exits(2)
        .says("only one lone tag over `inputs`");
}
