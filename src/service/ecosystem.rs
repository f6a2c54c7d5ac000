//! Guesses a project's test and setup commands from the files at its root.

use std::path::Path;

use crate::base::text_file::read_text;

/// A kind of project, with the commands that such projects usually have.
#[derive(Clone, Copy)]
pub struct Ecosystem {
    /// A file that such a project has at its root.
    marker_file: &'static str,
    condition: Condition,
    pub test_command: &'static str,
    /// What a fresh worktree needs before the tests can run.
    pub setup_command: Option<&'static str>,
}

/// What must be true, besides that the marker file is there.
#[derive(Clone, Copy)]
enum Condition {
    Nothing,
    /// The marker file holds this text. A newline at its start also matches the start of the file.
    Holds(&'static str),
    /// package.json has a `test` script.
    HasTestScript,
}

/// The first that fits is taken, so a lock file comes before the manifest that goes with it.
const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem::new("Cargo.toml", "cargo test"),
    Ecosystem::new("go.mod", "go test ./..."),
    Ecosystem::node("pnpm-lock.yaml", "pnpm test").setup("pnpm install --frozen-lockfile"),
    Ecosystem::node("yarn.lock", "yarn test").setup("yarn install"),
    Ecosystem::node("bun.lock", "bun run test").setup("bun install --frozen-lockfile"),
    Ecosystem::node("package-lock.json", "npm test").setup("npm ci"),
    Ecosystem::node("package.json", "npm test").setup("npm install --no-package-lock"),
    Ecosystem::new("uv.lock", "uv run pytest"),
    Ecosystem::new("poetry.lock", "poetry run pytest").setup("poetry install"),
    Ecosystem::new("Makefile", "make test").holding("\ntest:"),
    Ecosystem::new("pyproject.toml", "python3 -m pytest"),
    Ecosystem::new("pytest.ini", "python3 -m pytest"),
    Ecosystem::new("Gemfile", "bundle exec rspec")
        .holding("rspec")
        .setup("bundle install"),
    Ecosystem::new("mix.exs", "mix test").setup("mix deps.get"),
    Ecosystem::new("gradlew", "./gradlew test"),
    Ecosystem::new("pom.xml", "mvn -q test"),
    Ecosystem::new("deno.json", "deno test"),
];

impl Ecosystem {
    pub fn of_project(root: &Path) -> Option<Self> {
        let mut ecosystems = ECOSYSTEMS.iter().copied();
        ecosystems.find(|ecosystem| ecosystem.fits(root))
    }

    fn fits(&self, root: &Path) -> bool {
        let marker = root.join(self.marker_file);
        if !marker.is_file() {
            return false;
        }
        match self.condition {
            Condition::Nothing => true,
            Condition::Holds(words) => {
                read_text(&marker).is_ok_and(|text| format!("\n{text}").contains(words))
            }
            Condition::HasTestScript => has_test_script(root),
        }
    }

    const fn new(marker_file: &'static str, test_command: &'static str) -> Self {
        Self {
            marker_file,
            condition: Condition::Nothing,
            test_command,
            setup_command: None,
        }
    }

    const fn node(marker_file: &'static str, test_command: &'static str) -> Self {
        Self {
            condition: Condition::HasTestScript,
            ..Self::new(marker_file, test_command)
        }
    }

    const fn holding(self, words: &'static str) -> Self {
        Self {
            condition: Condition::Holds(words),
            ..self
        }
    }

    const fn setup(self, command: &'static str) -> Self {
        Self {
            setup_command: Some(command),
            ..self
        }
    }
}

fn has_test_script(root: &Path) -> bool {
    let text = read_text(&root.join("package.json")).unwrap_or_default();
    let package: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    // The script that `npm init` writes only fails.
    let script = package["scripts"]["test"].as_str();
    script.is_some_and(|script| !script.contains("no test specified"))
}
