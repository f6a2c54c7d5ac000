//! A project whose commits are the same on every machine, and the runs that several snapshots share.

use std::fs;

use crate::support::*;

/// A commit's id depends on its author and its date, and goes into digests and prompts.
const FIXED_AUTHOR_AND_DATE: &str = "
export GIT_AUTHOR_NAME=Test GIT_AUTHOR_EMAIL=test@example.com GIT_AUTHOR_DATE='1700000000 +0000'
export GIT_COMMITTER_NAME=Test GIT_COMMITTER_EMAIL=test@example.com GIT_COMMITTER_DATE='1700000000 +0000'";

/// Ends each entry of the note `prompts`.
pub const END_OF_PROMPT: &str = "<<< end of prompt\n";

/// The workflow file is ignored, so that an edit to it changes no commit. So is the folder `cache`.
pub fn project_with_fixed_commits() -> Project {
    let project = Project::without_git();
    let real_git = which::which("git").unwrap();
    // This is a link to the real git, which must not be written through.
    fs::remove_file(project.root.join("bin/git")).unwrap();
    project.program(
        "git",
        &format!(
            "{FIXED_AUTHOR_AND_DATE}\nexec '{}' \"$@\"",
            real_git.display()
        ),
    );
    project.git(&["init", "-q", "-b", "main", "--object-format=sha1"]);
    project.write("README", "hello\n");
    project.write(".gitignore", "flow.yaml\ncache/\n");
    project.commit();
    project
}

/// Puts a stand-in for claude on the PATH. Each call costs $0.25, and adds its prompt to the note `prompts`.
///
/// The script finds the prompt in `$prompt`, and prints a reply of one line.
pub fn stand_in_for_claude(project: &Project, script: &str) {
    let program = format!(
        r#"
prompt=$(cat)
printf '>>> %s\n%s\n%s' "$FLOW_PHASE: $FLOW_ROLE, round $FLOW_ROUND" "$prompt" '{END_OF_PROMPT}' >>"$NOTES/prompts"
answer() {{
{script}
}}
reply=$(answer | sed 's/"/\\"/g')
printf '{{"type":"result","is_error":false,"session_id":"session-%s","result":"%s","total_cost_usd":0.25}}\n' "$FLOW_ROLE" "$reply"
"#
    );
    project.program("claude", &program);
}

/// Runs a swarm in which the task `second` begins before `first` has merged, and ends after it.
///
/// Each script is the work of one task. The order of the calls is fixed, since their numbers go into digests.
pub fn run_two_overlapping_tasks(project: &Project, first: &str, second: &str) {
    let script = format!(
        r#"
case "$FLOW_ROLE $FLOW_TASK" in
  reviewer*) {APPROVE}; return ;;
  'worker first') note began first; await second-began; {first} ;;
  'worker second') touch "$NOTES/second-began"; await first-is-merging; {second} ;;
esac
echo Done."#
    );
    stand_in_for_claude(project, &script);
    project.workflow(
        r#"
phases:
  team:
    workers:
      - count: 2
    queue:
      tasks:
        - id: first
          summary: Do the first task
    check: |
      if [ -z "$FLOW_TASK" ] && [ -e shared ]; then touch "$NOTES/first-is-merging"; fi
      if [ -e shared ] && [ -e clash ]; then echo "shared and clash exclude each other"; exit 1; fi
    review: {}
"#,
    );
    let running = project.spawn(&["run"]);
    project.await_lines("began", 1);
    project
        .flow(&["tasks", "add", "--id", "second", "Do the second task"])
        .exits(0);
    running.finish().exits(0);
}

/// Runs a swarm whose second task conflicts with the first, and goes back to its worker.
pub fn run_swarm_with_a_conflict(project: &Project) {
    let second = format!("if [ $FLOW_ROUND = 1 ]; then echo second >shared; else {RESOLVE}; fi");
    run_two_overlapping_tasks(project, "echo first >shared", &second);
}

/// Runs two phases that conflict, and a resolver that leaves the markers in its first round.
pub fn run_join_with_a_conflict(project: &Project) {
    let script = format!(
        r#"
case "$FLOW_ROLE $FLOW_ROUND" in
  'agent 1') echo left >shared ;;
  'resolver 2') {RESOLVE} ;;
esac
echo Done."#
    );
    stand_in_for_claude(project, &script);
    project.run(
        "
workspace:
  resolver: claude
phases:
  left:
    prompt: Write the left side.
  right:
    run: echo right >shared
  both:
    needs: [left, right]
    run: cat shared
",
        0,
    );
}

/// Runs an agent whose check needs an ignored file, and so passes only in the agent's own worktree.
pub fn run_check_that_needs_an_ignored_file(project: &Project) {
    let script = format!(
        r#"
[ $FLOW_ROLE = agent ] || {{ {APPROVE}; return; }}
mkdir -p cache
touch cache/library
echo work >work
echo Done."#
    );
    stand_in_for_claude(project, &script);
    project.run(
        "
phases:
  build:
    prompt: Build it.
    check: test -e cache/library
    review: {}
",
        0,
    );
}

/// A person revises a design, sends a note, answers an agent, edits its work, and asks for a
/// follow-up, during which they commit on the branch.
pub fn talk_to_a_run(project: &Project) {
    let script = format!(
        r#"
[ $FLOW_ROLE != reviewer ] || {{ {APPROVE}; return; }}
echo line >>work
case "$FLOW_PHASE $FLOW_ROUND $prompt" in
  *'Use tabs.'*) echo '{{"status": "question", "question": "How wide?"}}' ;;
  *'Add a flag.'*) echo '{{"status": "question", "question": "Which flag?"}}' ;;
  'build 3'*) touch passes; echo Fixed. ;;
  *) echo Done. ;;
esac"#
    );
    stand_in_for_claude(project, &script);
    let workflow = "
phases:
  design: { prompt: Design it. }
  approve: { needs: design, ask: Build it?, revise: design }
  build:
    needs: approve
    prompt: Build it.
    can_ask: true
    check: test -e passes
    review: {}
    max_rounds: 1
land: { branch: feature }
";
    project.run(workflow, 3);
    project
        .flow(&["answer", "approve", "no", "--note", "Smaller."])
        .exits(3);
    project
        .flow(&["tell", "Use tabs.", "--phase", "build"])
        .exits(0);
    project.flow(&["answer", "approve", "yes"]).exits(3);
    project.flow(&["answer", "build", "Four."]).exits(1);
    let dir = project.flow(&["open"]).exits(0).stdout;
    fs::write(format!("{}/by-hand", dir.trim()), "").unwrap();
    project.flow(&["resume"]).exits(0);

    project.git(&["switch", "-q", "feature"]);
    project.write("before", "").commit();
    project.flow(&["continue", "Add a flag."]).exits(3);
    project.write("meanwhile", "").commit();
    project
        .flow(&["answer", "continue[1]", "Verbose."])
        .exits(0);
}
