//! Launches are built and inspected in memory. None of the paths here exists, and nothing is run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::command::MAX_INLINE_SCRIPT_BYTES;
use super::*;
use crate::harness::client::Route;
use crate::harness::{Harness, Registry};
use crate::model::{
    CallId, CallLocation, Format, Limits, Model, Program, Role, Session, Transport, Usage, Work,
};

/// The values that a [`LaunchContext`] borrows.
struct Fixture {
    request: Request,
    call_dir: CallDir,
    harnesses: Registry,
    search_paths: SearchPaths,
}

impl Fixture {
    fn new(role: Role, work: Work) -> Self {
        let limits = Limits {
            total: Duration::from_secs(60),
            idle: None,
        };
        let request = Request {
            round: 2,
            env: vec![("GOAL".to_owned(), "ship".to_owned())],
            location: CallLocation::Pooled,
            ..Request::outside_any_run("build", role, work, limits)
        };
        Self {
            request,
            call_dir: CallDir("/call".into()),
            harnesses: Registry::built_in(),
            search_paths: SearchPaths::default(),
        }
    }

    fn command(role: Role, program: Program, stdin: Option<&str>) -> Self {
        let stdin = stdin.map(str::to_owned);
        Self::new(role, Work::Command { program, stdin })
    }

    fn script(script: &str) -> Self {
        Self::command(Role::Command, Program::Script(script.to_owned()), None)
    }

    fn agent(model: &str) -> Self {
        let work = Work::Agent {
            model: Model::try_from(model.to_owned()).unwrap(),
            access: Access::Write,
            transport: None,
            prompt: String::new(),
            session: None,
            attached_diff: None,
        };
        Self::new(Role::Agent, work)
    }

    fn context(&self) -> LaunchContext<'_> {
        LaunchContext {
            is_sandboxed: false,
            run: "run1",
            request: &self.request,
            call_dir: &self.call_dir,
            working_dir: Path::new("/worktree"),
            git_dir: Some(Path::new("/project/.git")),
            workflow_dir: Some(Path::new("/project/flows")),
            search_paths: &self.search_paths,
            secrets: SecretSources::default(),
            slot_numbers_dir: "/slots".into(),
            git_ceiling: None,
            hidden_variables: Vec::new(),
            machine_slot_id: None,
        }
    }

    fn launch_command(&self, context: &LaunchContext) -> CallLaunch {
        let Work::Command { program, stdin } = &self.request.work else {
            panic!("the fixture is an agent's");
        };
        let shell = ScriptShell::Bash("/bin/bash".into());
        for_command(context, &shell, program, stdin.as_deref())
    }

    /// A headless turn with write access, on the built-in harness that the fixture's model names.
    fn turn(&self) -> AgentTurn<'_> {
        let model = self.request.work.model().unwrap();
        AgentTurn {
            harness: self.harnesses.get(&model.harness).unwrap(),
            harness_program: "/tools/cli".into(),
            flow_program: "/tools/flow".into(),
            model,
            access: Access::Write,
            transport: Transport::Headless,
            session: None,
            prompt: "Build it.".to_owned(),
            sends_prompt_as_files: false,
            is_guarded: false,
            attached_diff: None,
        }
    }
}

/// The paths in order, with a space between them.
fn list(paths: &BTreeSet<PathBuf>) -> String {
    let paths: Vec<_> = paths.iter().map(|path| path.to_str().unwrap()).collect();
    paths.join(" ")
}

fn file_text<'a>(call: &'a CallLaunch, wanted: &str) -> Option<&'a str> {
    call.inputs.iter().find_map(|input| match input {
        LaunchInput::File { path, text } if path == Path::new(wanted) => Some(text.as_str()),
        _ => None,
    })
}

fn client_route(call: &CallLaunch) -> Option<&Route> {
    call.inputs.iter().find_map(|input| match input {
        LaunchInput::BridgeInstructions { instructions, .. } => Some(&instructions.route),
        _ => None,
    })
}

/// The value that the program finds in a variable, which is the last that is set.
fn variable<'a>(call: &'a CallLaunch, wanted: &str) -> Option<&'a str> {
    let (_, value) = call.launch.env.iter().rfind(|(name, _)| name == wanted)?;
    Some(value)
}

#[test]
fn a_script_runs_in_a_shell_that_stops_at_the_first_failure() {
    let fixture = Fixture::script("make");
    let call = fixture.launch_command(&fixture.context());
    assert_eq!(call.launch.program, Path::new("/bin/bash"));
    assert_eq!(call.launch.args.join(" "), "-e -o pipefail -c -- make");
    assert_eq!(call.launch.dir, Path::new("/worktree"));
    assert!(matches!(call.launch.reading, OutputMode::Whole));
    assert!(call.inputs.is_empty());
}

#[test]
fn a_command_writes_only_its_worktree() {
    let fixture = Fixture::script("make");
    let call = fixture.launch_command(&fixture.context());
    assert_eq!(list(&call.paths.write), "/worktree");
    assert_eq!(list(&call.paths.read), "/project/.git /project/flows");
}

#[test]
fn a_folder_that_is_written_is_not_also_listed_as_read() {
    let fixture = Fixture::script("make");
    let mut context = fixture.context();
    context.working_dir = Path::new("/project/flows");
    let call = fixture.launch_command(&context);
    assert_eq!(list(&call.paths.write), "/project/flows");
    assert_eq!(list(&call.paths.read), "/project/.git");
}

#[test]
fn a_script_too_long_for_an_argument_is_read_from_a_file() {
    let script = "#".repeat(MAX_INLINE_SCRIPT_BYTES + 1);
    let fixture = Fixture::script(&script);
    let call = fixture.launch_command(&fixture.context());
    assert_eq!(call.launch.args.join(" "), "-e -o pipefail /call/script");
    assert_eq!(file_text(&call, "/call/script"), Some(script.as_str()));
    assert!(call.paths.read.contains(Path::new("/call/script")));
}

#[test]
fn a_list_of_words_runs_without_a_shell_and_reads_its_input_from_a_file() {
    let words = vec!["wc".to_owned(), "-l".to_owned()];
    let fixture = Fixture::command(Role::Command, Program::Argv(words), Some("one\n"));
    let call = fixture.launch_command(&fixture.context());
    assert_eq!(call.launch.program, Path::new("wc"));
    assert_eq!(call.launch.args, ["-l"]);
    assert!(call.launch.takes_input);
    assert_eq!(file_text(&call, "/call/input"), Some("one\n"));
    assert!(call.paths.read.contains(Path::new("/call/input")));
}

#[test]
fn only_an_excerpt_of_a_checks_output_is_kept() {
    let fixture = Fixture::command(Role::Check, Program::Script("test".to_owned()), None);
    let call = fixture.launch_command(&fixture.context());
    assert!(matches!(call.launch.reading, OutputMode::Excerpt));
}

#[test]
fn flows_variables_override_those_of_the_phase() {
    let mut fixture = Fixture::script("make");
    let forged = ("FLOW_RUN".to_owned(), "forged".to_owned());
    fixture.request.env.push(forged);
    let call = fixture.launch_command(&fixture.context());
    assert_eq!(variable(&call, "GOAL"), Some("ship"));
    assert_eq!(variable(&call, "FLOW_RUN"), Some("run1"));
    assert_eq!(variable(&call, "FLOW_ROUND"), Some("2"));
    assert_eq!(variable(&call, "FLOW_WORKFLOW_DIR"), Some("/project/flows"));
    assert_eq!(variable(&call, "GIT_CEILING_DIRECTORIES"), None);
}

#[test]
fn the_environment_holds_what_was_found_on_the_machine() {
    let fixture = Fixture::script("make");
    let mut context = fixture.context();
    context.git_ceiling = Some(Path::new("/above"));
    context.hidden_variables = vec!["TEMPORAL_API_KEY".to_owned()];
    context.machine_slot_id = Some(7);
    let call = fixture.launch_command(&context);
    assert_eq!(variable(&call, "GIT_CEILING_DIRECTORIES"), Some("/above"));
    assert_eq!(variable(&call, LENDER), Some("7"));
    assert_eq!(call.launch.unset_env, ["TEMPORAL_API_KEY"]);
}

#[test]
fn a_headless_cli_is_run_directly_with_its_prompt_on_standard_input() {
    let fixture = Fixture::agent("claude:opus");
    let call = for_agent(&fixture.context(), fixture.turn()).unwrap();
    assert_eq!(call.launch.program, Path::new("/tools/cli"));
    assert!(call.launch.args.join(" ").contains("--model opus"));
    assert!(call.launch.takes_input);
    assert_eq!(file_text(&call, "/call/input"), Some("Build it."));
    assert_eq!(variable(&call, "FLOW_MODEL"), Some("claude:opus"));
    assert_eq!(list(&call.paths.write), "/worktree");
    let read = "/call/input /project/.git /project/flows";
    assert_eq!(list(&call.paths.read), read);
}

#[test]
fn an_agent_with_read_access_writes_nothing() {
    let fixture = Fixture::agent("claude");
    let mut turn = fixture.turn();
    turn.access = Access::Read;
    turn.attached_diff = Some(Path::new("/call/review.diff"));
    let call = for_agent(&fixture.context(), turn).unwrap();
    assert_eq!(list(&call.paths.write), "");
    let read = "/call/input /call/review.diff /project/.git /project/flows /worktree";
    assert_eq!(list(&call.paths.read), read);
}

#[test]
fn a_conversation_goes_on_from_its_session_and_its_totals() {
    let fixture = Fixture::agent("claude");
    let session = Session {
        call: CallId(1),
        id: "abc".to_owned(),
        worktree_id: None,
        warm_worktree: None,
        totals: Usage {
            cost_usd: Some(0.5),
            ..Usage::default()
        },
        runner: None,
    };
    let mut turn = fixture.turn();
    turn.session = Some(&session);
    let call = for_agent(&fixture.context(), turn).unwrap();
    assert!(call.launch.args.join(" ").contains("--resume abc"));
    let OutputMode::Agent { totals_before, .. } = call.launch.reading else {
        panic!("the output is not read as an agent's");
    };
    assert_eq!(totals_before.cost_usd, Some(0.5));
}

#[test]
fn a_prompt_for_gemini_can_go_as_files_beside_those_of_the_harness() {
    let fixture = Fixture::agent("gemini");
    let mut turn = fixture.turn();
    turn.sends_prompt_as_files = true;
    let call = for_agent(&fixture.context(), turn).unwrap();
    let piece = "/call/files/prompt-00000.md";
    assert!(matches!(&call.inputs[0], LaunchInput::Folder(dir) if dir == Path::new("/call/files")));
    assert_eq!(file_text(&call, piece), Some("Build it."));
    assert!(file_text(&call, "/call/input").unwrap().contains(piece));
    assert!(file_text(&call, "/call/files/read-only.toml").is_some());
    let last_arg = call.launch.args.last().unwrap();
    assert_eq!(last_arg, "--include-directories=/call/files");
    assert!(call.paths.read.contains(Path::new("/call/files")));
}

#[test]
fn an_http_agent_runs_flows_client_and_sees_nothing_of_the_project() {
    let fixture = Fixture::agent("ollama:llama");
    let call = for_agent(&fixture.context(), fixture.turn()).unwrap();
    assert_eq!(call.launch.program, Path::new("/tools/flow"));
    assert_eq!(call.launch.args, [client::COMMAND, "/call/bridge.json"]);
    assert!(matches!(client_route(&call), Some(Route::Http { .. })));
    assert_eq!(list(&call.paths.read), "/call/bridge.json /call/input");
    assert_eq!(list(&call.paths.write), "");
}

#[test]
fn an_acp_agent_is_started_by_flows_client() {
    let fixture = Fixture::agent("claude");
    let mut harness = Harness::default();
    harness.format = Format::Acp;
    let mut turn = fixture.turn();
    turn.harness = &harness;
    let call = for_agent(&fixture.context(), turn).unwrap();
    assert_eq!(call.launch.program, Path::new("/tools/flow"));
    assert!(matches!(client_route(&call), Some(Route::Acp { .. })));
    let read = "/call/bridge.json /call/input /project/.git /project/flows /tools/cli";
    assert_eq!(list(&call.paths.read), read);
}

#[test]
fn a_reader_in_tmux_writes_only_its_answer_folder_and_its_socket() {
    let fixture = Fixture::agent("claude");
    let mut turn = fixture.turn();
    turn.access = Access::Read;
    turn.transport = Transport::Tmux;
    let call = for_agent(&fixture.context(), turn).unwrap();
    let Some(Route::Tmux(pane)) = client_route(&call) else {
        panic!("the agent is not in tmux");
    };
    assert!(pane.exchange_dir.starts_with("/worktree"));
    let written = BTreeSet::from([pane.socket.clone(), pane.exchange_dir.clone()]);
    assert_eq!(call.paths.write, written);
    assert!(call.paths.read.contains(Path::new("/worktree")));
}

#[test]
fn a_harness_that_cannot_run_in_tmux_is_refused() {
    let fixture = Fixture::agent("ollama:llama");
    let mut turn = fixture.turn();
    turn.transport = Transport::Tmux;
    let reason = for_agent(&fixture.context(), turn).unwrap_err().reason;
    assert_eq!(reason, "ollama is not a CLI that tmux could show");
}
