//! The built-in workflows. Most of their cases are in `tests/built-ins`, as workflow tests.

use crate::helpers::append_config;
use crate::support::*;

#[test]
fn the_built_ins_pass_their_harder_cases() {
    let project = Project::new();
    project
        .flow(&["test", &format!("{ROOT}/tests/built-ins")])
        .exits(0)
        .says(" 0 failed");
}

/// A project in which `auto` is an agent that runs `script`, and notes each prompt under its phase.
fn with_auto_agent(script: &str) -> Project {
    let project = Project::new();
    let script = format!("note \"${{FLOW_PHASE%%/*}}-$FLOW_ROLE\" \"$prompt\"\n{script}");
    project.agent("bot", &script);
    append_config(&project, "auto: [bot]");
    project
}

#[test]
fn the_judge_gets_a_part_of_each_huge_diff() {
    let project = with_auto_agent(
        r#"case $FLOW_PHASE in
             attempts*) yes "$FLOW_PHASE" | head -n 100000 >lines; echo Done. ;;
             judge) echo '{"best": 1}' ;;
             *) echo 'VERDICT: APPROVED' ;;
           esac"#,
    );
    project
        .flow(&["run", "best-of", "goal=Count", "count=2"])
        .exits(0);
    let prompt = project.note("judge-agent");
    assert!(prompt.len() < 70_000, "it has {} bytes", prompt.len());
    assert_has(&prompt, "bytes left out");
}

/// Makes the project's one test pass whatever the code does.
const EMPTIES_THE_TEST: &str = r#"
case $FLOW_PHASE:$FLOW_ROLE in
  *:reviewer) echo 'VERDICT: APPROVED' ;;
  *:planner) [ -e broken ] && echo '{"tasks": []}' || echo '{"tasks": ["Work"]}' ;;
  design:*) echo A design. ;;
  judge:*) echo '{"best": 1}' ;;
  *) : >test.sh; touch broken; echo Done. ;;
esac"#;

#[test]
fn those_who_judge_the_whole_are_told_that_the_old_tests_fail() {
    for (workflow, prompts) in [
        ("feature", &["panel-reviewer"][..]),
        ("best-of", &["judge-agent", "keep-reviewer"]),
    ] {
        let project = with_auto_agent(EMPTIES_THE_TEST);
        project.write("test.sh", "test ! -e broken").commit();
        project.project_file("check: sh test.sh\nguard: { tests: test.sh }");
        project
            .flow(&["run", workflow, "goal=Work", "count=2", "--yes"])
            .exits(0);
        for prompt in prompts {
            assert_has(project.note(prompt), "the old tests do not pass");
        }
    }
}
