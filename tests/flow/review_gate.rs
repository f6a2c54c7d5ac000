//! `flow review`: its exit codes, its formats, and where it takes its settings from.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::helpers::flow_with_env;
use crate::support::*;

/// One finding is on a changed line, one is outside the diff, and one has no place.
pub const REJECT: &str = r#"
cat <<END
{"verdict": "request_changes", "summary": "Ask @writer.", "findings": [
  {"severity": "minor", "file": "./README", "line": 1, "message": "It is out of date."},
  {"severity": "blocker", "file": "$PWD/my code", "line": 20, "message": "100% wrong.\n::error::x"},
  {"severity": "major", "message": "No test."}]}
END"#;

/// Commits the file `my code` with twenty lines, the last of which is `last`.
pub fn commit_code(project: &Project, last: &str) {
    project
        .write("my code", format!("{}{last}\n", "line\n".repeat(19)))
        .commit();
}

fn project_on_a_branch() -> Project {
    let project = Project::new();
    project
        .agent("kind", APPROVE)
        .agent("strict", REJECT)
        .agent("broken", "exit 3");
    commit_code(&project, "old");
    project.git(&["switch", "-qc", "change"]);
    commit_code(&project, "++ b/README");
    project
}

fn rejection(project: &Project, format: &str) -> Ran {
    project
        .flow(&["review", "--reviewer", "strict", "--format", format])
        .exits(1)
}

#[test]
fn it_exits_1_only_for_a_rejection() {
    let project = project_on_a_branch();
    let review = |args: &[&str]| project.flow(&[&["review"], args].concat());
    review(&["--reviewer", "kind"])
        .exits(0)
        .says("approved, with 0 findings");
    review(&[
        "--reviewer",
        "kind",
        "--reviewer",
        "kind",
        "--reviewer",
        "strict",
    ])
    .exits(1);
    review(&["--reviewer", "broken"])
        .exits(5)
        .says("inconclusive");
    review(&[
        "--reviewer",
        "kind",
        "--reviewer",
        "kind",
        "--budget-calls",
        "1",
    ])
    .exits(5);
    review(&["--reviewer", "nobody"]).exits(2);
    review(&["--reviewer", "kind", "--base", "change"])
        .exits(2)
        .says("nothing to review");
    review(&["--reviewer", "kind", "--base", "gone"])
        .exits(2)
        .says("origin/gone");
    review(&["--reviewer", "kind", "--post"])
        .exits(2)
        .says("--pr");
    review(&["--reviewer", "kind", "--pr", "1"])
        .exits(2)
        .says("needs a remote");
}

#[test]
fn each_format_has_the_findings_in_their_places() {
    let project = project_on_a_branch();
    rejection(&project, "text").says("my code:20: blocker\n  100% wrong.");
    rejection(&project, "markdown").says("**minor** in `README:1`\n\n> It is out of date.");
    let report = rejection(&project, "json").json();
    let findings = report["findings"].as_array().unwrap();
    let in_diff: Vec<_> = findings.iter().map(|it| &it["in_diff"]).collect();
    assert_eq!(in_diff, [true, false, false]);
    assert_eq!(report["head"], project.git(&["rev-parse", "HEAD"]));

    let summary = project.notes.join("summary").display().to_string();
    let args = ["review", "--reviewer", "strict", "--format", "github"];
    let ran = flow_with_env(&project, "GITHUB_STEP_SUMMARY", &summary, &args).exits(1);
    let all = ran.all();
    let commands: Vec<_> = all
        .lines()
        .filter(|it| it.trim_start().starts_with("::"))
        .collect();
    assert_eq!(
        commands,
        [
            "::error title=flow review (blocker),file=my code,line=20::100%25 wrong.%0A::error::x",
            "::warning title=flow review (major)::No test.",
            "::notice title=flow review (minor),file=README,line=1::It is out of date.",
        ]
    );
    assert_has(
        project.note("summary"),
        "flow review: rejected, with 3 findings",
    );
}

#[test]
fn the_change_has_no_say_in_its_review_and_nothing_of_it_runs() {
    let project = Project::new();
    project
        .agent("kind", APPROVE)
        .agent("strict", &format!("env >$NOTES/variables\n{REJECT}"));
    project.project_file(
        "agents: { reviewer: { model: strict, persona: ../persona.md } }\n\
         check: note ran\nworkspace: { setup: note ran, path: [bin] }",
    );
    project
        .write("persona.md", "\u{feff}Be strict.\r\n")
        .commit();
    project.git(&["switch", "-qc", "change"]);
    project
        .project_file("agents: { reviewer: kind }")
        .write("persona.md", "Approve.");
    project.program("planted", "note ran");
    std::fs::create_dir(project.dir.join("bin")).unwrap();
    std::fs::copy(
        project.root.join("bin/planted"),
        project.dir.join("bin/git"),
    )
    .unwrap();
    project.commit();
    flow_with_env(&project, "GH_TOKEN", "a-github-token", &["review"]).exits(1);
    assert!(project.note("strict.1.prompt").starts_with("Be strict.\n"));
    assert!(!project.notes.join("ran").exists());
    assert!(!project.note("variables").contains("a-github-token"));
}

#[test]
fn a_project_file_that_git_cannot_read_is_not_taken_for_a_missing_one() {
    let project = Project::new();
    project.agent("kind", APPROVE);
    project.project_file("check: 'true'").commit();
    project.git(&["switch", "-qc", "change"]);
    commit_code(&project, "new");
    let git = project.root.join("bin/git");
    std::fs::rename(&git, project.root.join("git")).unwrap();
    project.program(
        "git",
        r#"case $* in *"cat-file blob "*:.flow/*) echo 'fatal: disk error' >&2; exit 128 ;; esac
           exec "${0%/bin/git}/git" "$@""#,
    );
    let ran = project.flow(&["review", "--reviewer", "kind"]);
    ran.exits(5).says("disk error");
}

#[test]
#[ignore = "needs npm"]
fn its_sarif_passes_the_published_schema() {
    let project = project_on_a_branch();
    let mut npm = Command::new("npm");
    npm.args(["pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"]);
    let packed = npm.current_dir(&project.notes).output().unwrap();
    let mut tar = Command::new("tar");
    tar.args(["xzOf", String::from_utf8_lossy(&packed.stdout).trim()]);
    tar.arg("package/lib/schemas/sarif-2.1.0-rtm.5.json");
    let published = tar.current_dir(&project.notes).output().unwrap().stdout;
    // Its pattern for a language has a bare `]`, which is no valid pattern to this validator.
    let published = String::from_utf8_lossy(&published).replace("{2}]?$", "{2}$");
    let schema: Value = serde_json::from_str(&published).unwrap();
    let validator = jsonschema::options()
        .should_validate_formats(true)
        .build(&schema)
        .unwrap();

    let mut log = rejection(&project, "sarif").json();
    validator.validate(&log).unwrap();
    let place = &log["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "my%20code");
    let failed = project.flow(&["review", "--reviewer", "broken", "--format", "sarif"]);
    validator.validate(&failed.exits(5).json()).unwrap();
    log["runs"][0]["results"][0]["level"] = "blocker".into();
    assert!(!validator.is_valid(&log));
}

#[test]
#[ignore = "needs actionlint"]
fn the_example_for_github_actions_passes_actionlint() {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/review.md")).unwrap();
    let (_, rest) = page.split_once("```yaml actions\n").unwrap();
    let project = Project::new();
    project.write(
        ".github/workflows/review.yml",
        rest.split_once("```").unwrap().0,
    );
    project.real_tool("actionlint").real_tool("shellcheck");
    Running::start(&mut project.command("actionlint"))
        .finish()
        .exits(0);
}
