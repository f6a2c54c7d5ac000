//! `flow init`.

use std::path::Path;

use super::{Exit, locate};
use crate::compile::UserSettings;
use crate::error::{Error, OnPath, Result};
use crate::machine::{Home, create_file};
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::files::read_text;
use crate::workflow::paths::{short_name, with_extension};
use crate::workflow::{built_in, schema};
use crate::{text, ui};

const SCHEMA: &str = ".flow/workflow.schema.json";
const STARTER: &str = include_str!("../../templates/init.yaml");

/// A file that gives a project's kind away, what it must hold, and the project's test and setup commands.
const KINDS: [(&str, &str, &str, Option<&str>); 17] = [
    ("Cargo.toml", "", "cargo test", None),
    ("go.mod", "", "go test ./...", None),
    (
        "pnpm-lock.yaml",
        "",
        "pnpm test",
        Some("pnpm install --frozen-lockfile"),
    ),
    ("yarn.lock", "", "yarn test", Some("yarn install")),
    (
        "bun.lock",
        "",
        "bun run test",
        Some("bun install --frozen-lockfile"),
    ),
    ("package-lock.json", "", "npm test", Some("npm ci")),
    (
        "package.json",
        "",
        "npm test",
        Some("npm install --no-package-lock"),
    ),
    ("uv.lock", "", "uv run pytest", None),
    (
        "poetry.lock",
        "",
        "poetry run pytest",
        Some("poetry install"),
    ),
    ("Makefile", "\ntest:", "make test", None),
    ("pyproject.toml", "", "python3 -m pytest", None),
    ("pytest.ini", "", "python3 -m pytest", None),
    (
        "Gemfile",
        "rspec",
        "bundle exec rspec",
        Some("bundle install"),
    ),
    ("mix.exs", "", "mix test", Some("mix deps.get")),
    ("gradlew", "", "./gradlew test", None),
    ("pom.xml", "", "mvn -q test", None),
    ("deno.json", "", "deno test", None),
];

#[derive(clap::Args)]
pub struct Args {
    /// A built-in workflow to copy, as `flow docs workflows` lists them [default: a small one, fitted to the project]
    name: Option<String>,
}

pub fn main(args: &Args) -> Result<Exit> {
    let project = locate::project()?;
    let (path, commands) = (project.join("flow.yaml"), find_commands(&project));
    let is_there = |file: &Path| {
        Error::usage(format!("{} is already there", short_name(file)))
            .help("flow overwrites nothing: rename or remove it first")
    };
    if let Some(file) = with_extension(&project.join("flow")) {
        return Err(is_there(&file));
    }
    let user = UserSettings::load(
        Home::locate_or_scratch().config(),
        &mut Diagnostics::default(),
    );
    let installed: Vec<_> = user
        .harnesses
        .installed_auto()
        .map(ToString::to_string)
        .collect();
    let workflow = match &args.name {
        Some(name) => copy_of(name, commands)?,
        None => starter(commands, &installed),
    };
    let text = format!("# yaml-language-server: $schema=./{SCHEMA}\n{workflow}");
    if !create_file(&path, text.as_bytes()).on("write", &path)? {
        return Err(is_there(&path));
    }
    let (copy, schema) = (
        project.join(SCHEMA),
        format!("{:#}\n", schema::for_editors()),
    );
    if !create_file(&copy, schema.as_bytes()).on("write", &copy)?
        && read_text(&copy).ok() != Some(schema)
    {
        ui::say(format!(
            "note: {SCHEMA} is left as it was; `flow schema > {SCHEMA}` brings it up to date"
        ));
    }
    ui::out(format!(
        "Wrote {}, with its schema for editors in {SCHEMA}.",
        short_name(&path)
    ));
    ui::out(commands.map_or(
        "No test command was found: set `check` to yours.".to_owned(),
        |(test, _)| format!("Its test command is `{test}`."),
    ));
    if installed.is_empty() {
        ui::out("No agent CLI was found: `flow doctor` says how to install one.");
    }
    ui::out(
        "Next:\n  flow run flow.yaml --help  # its inputs\n  flow run goal=\"…\"          # run it; add --dry-run to only look",
    );
    Ok(Exit::Success)
}

type Commands = Option<(&'static str, Option<&'static str>)>;

fn find_commands(project: &Path) -> Commands {
    let package: Option<serde_json::Value> = read_text(&project.join("package.json"))
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok());
    // `npm init` writes a test script that only fails.
    let has_script = package.is_some_and(|package| {
        package["scripts"]["test"]
            .as_str()
            .is_some_and(|script| !script.contains("no test specified"))
    });
    let fits = |(file, words, test, _): &&(&str, &str, &str, _)| {
        let is_node = ["npm", "pnpm", "yarn", "bun "]
            .iter()
            .any(|tool| test.starts_with(tool));
        let holds_words =
            || read_text(&project.join(file)).is_ok_and(|text| format!("\n{text}").contains(words));
        project.join(file).is_file()
            && (words.is_empty() || holds_words())
            && (!is_node || has_script)
    };
    KINDS
        .iter()
        .find(fits)
        .map(|(_, _, test, setup)| (*test, *setup))
}

fn starter(commands: Commands, installed: &[String]) -> String {
    let chain = |models: &[String]| match models
        .iter()
        .map(|model| {
            if model.contains([',', '[', ']', '{', '}', ' ', '#']) {
                format!("{model:?}")
            } else {
                model.clone()
            }
        })
        .collect::<Vec<_>>()[..]
    {
        [] => "auto".to_owned(),
        [ref only] => only.clone(),
        ref many => format!("[{}]", many.join(", ")),
    };
    let reviewers: Vec<_> = installed
        .iter()
        .cycle()
        .skip(1)
        .take(installed.len())
        .cloned()
        .collect();
    let (test, setup) = commands.unzip();
    let workspace = match setup.flatten() {
        Some(setup) => format!("workspace:\n  setup: {setup}\n  # copy: [.env]"),
        None => "# workspace:\n#   setup: make deps\n#   copy: [.env]".to_owned(),
    };
    (STARTER
        .replace("CODER", &chain(installed))
        .replace("REVIEWER", &chain(&reviewers)))
    .replace("WORKSPACE", &workspace)
    .replace(
        "CHECK",
        &test.map_or("# check: make test".to_owned(), |test| {
            format!("check: {test}")
        }),
    )
}

fn copy_of(name: &str, commands: Commands) -> Result<String> {
    let unknown = || {
        Error::usage(format!("there is no built-in workflow `{name}`"))
            .help(text::suggest(name, built_in::names()))
    };
    let text = built_in::text(&built_in::path(name)).ok_or_else(unknown)?;
    let Some((test, setup)) = commands.filter(|_| text.contains("\n  check: {")) else {
        return Ok(text.to_owned());
    };
    let fit = |line: &str| match line {
        "phases:" if let Some(setup) = setup => {
            format!("workspace:\n  setup: {setup}\n\nphases:\n")
        }
        _ if line.starts_with("  check: {") => {
            line.replace("default: \"\"", &format!("default: {test}")) + "\n"
        }
        _ => format!("{line}\n"),
    };
    Ok(text.lines().map(fit).collect())
}
