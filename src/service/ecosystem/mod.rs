//! Guesses how a project is prepared and tested, from the files at its root.

mod node;
mod python;
mod root_files;

pub use node::has_install_script;
pub use root_files::RootFiles;

/// Where tests, and the scripts that start them, are found in a project of any kind.
pub const COMMON_TESTS: [&str; 5] = ["test/", "tests/", "test.*", "test*.sh", "run?tests.*"];

const CARGO_TEST_SETTINGS: &[&str] = &["Cargo.toml", ".cargo/"];

/// Globs of the files that say how tests are run, in a project of any kind.
pub fn test_settings() -> Vec<String> {
    let globs = [
        node::TEST_SETTINGS,
        python::TEST_SETTINGS,
        CARGO_TEST_SETTINGS,
    ]
    .concat();
    globs.into_iter().map(str::to_owned).collect()
}

/// A kind of project, with the commands that such a project usually has.
#[derive(Debug, PartialEq)]
pub struct Ecosystem {
    /// The name of its package manager or build tool.
    pub tool: &'static str,
    pub test_command: &'static str,
    /// The commands that a fresh worktree needs before the tests can run.
    pub setup_commands: Vec<String>,
    /// The folders to which setup installs programs.
    pub path: &'static [&'static str],
    /// Globs of the tests, and of the files that say how they are run.
    pub tests: Vec<&'static str>,
    pub packages: Packages,
}

/// Where a kind of project gets its packages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packages {
    /// From the hosts of this preset of `sandbox.network`.
    Preset(&'static str),
    Other,
    /// The tool fetches none by itself.
    None,
}

impl Ecosystem {
    /// A project with the files of several tools is taken to use the first that is tried here.
    pub fn of_project(files: &RootFiles) -> Option<Self> {
        Self::cargo_or_go(files)
            .or_else(|| node::detect(files))
            .or_else(|| python::detect(files))
            .or_else(|| Self::of_other_tools(files))
    }

    fn cargo_or_go(files: &RootFiles) -> Option<Self> {
        if files.has("Cargo.toml") {
            let tests = [&["tests.rs"], CARGO_TEST_SETTINGS].concat();
            Some(Self::new("Cargo", "cargo test", &tests).with_packages(Packages::Preset("rust")))
        } else if files.has("go.mod") {
            let tests = ["*_test.go", "testdata/"];
            Some(Self::new("Go", "go test ./...", &tests).with_packages(Packages::Preset("go")))
        } else {
            None
        }
    }

    fn of_other_tools(files: &RootFiles) -> Option<Self> {
        if has_make_test(files) {
            Some(Self::new("Make", "make test", &["Makefile"]).with_packages(Packages::None))
        } else if files.text("Gemfile").contains("rspec") {
            let bundler = Self::new("Bundler", "bundle exec rspec", &["spec/", ".rspec"]);
            Some(bundler.with_setup("bundle install"))
        } else if files.has("mix.exs") {
            Some(Self::new("Mix", "mix test", &[]).with_setup("mix deps.get"))
        } else if files.has("gradlew") {
            Some(Self::new("Gradle", "./gradlew test", &["gradlew"]))
        } else if files.has("pom.xml") {
            Some(Self::new("Maven", "mvn -q test", &[]))
        } else if files.has("deno.json") {
            Some(Self::new("Deno", "deno test", &["*_test.*", "*.test.*"]))
        } else {
            None
        }
    }

    fn new(tool: &'static str, test_command: &'static str, own_tests: &[&'static str]) -> Self {
        Self {
            tool,
            test_command,
            setup_commands: Vec::new(),
            path: &[],
            tests: [&COMMON_TESTS, own_tests].concat(),
            packages: Packages::Other,
        }
    }

    fn with_packages(self, packages: Packages) -> Self {
        Self { packages, ..self }
    }

    fn with_setup(mut self, command: &str) -> Self {
        self.setup_commands.push(command.to_owned());
        self
    }
}

fn has_make_test(files: &RootFiles) -> bool {
    let makefile = files.text("Makefile");
    makefile.lines().any(|line| line.starts_with("test:"))
}

#[cfg(test)]
mod tests;
