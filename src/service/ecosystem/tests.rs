use super::*;

/// A name that starts with `!` is that of an ignored file.
fn detect(files: &[(&str, &str)]) -> Option<Ecosystem> {
    let root = tempfile::tempdir().unwrap();
    let mut ignored = vec![root_files::NODE_MODULES.to_owned()];
    for (name, text) in files {
        ignored.extend(name.strip_prefix('!').map(str::to_owned));
        std::fs::write(root.path().join(name.trim_start_matches('!')), text).unwrap();
    }
    Ecosystem::of_project(&RootFiles::new(root.path(), ignored))
}

fn setup(files: &[(&str, &str)]) -> Vec<String> {
    detect(files).unwrap().setup_commands
}

const PACKAGE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "jest"}}"#);

#[test]
fn a_lock_file_tells_the_package_manager() {
    for (lock_file, test_command, install) in [
        ("package-lock.json", "npm test", "npm ci"),
        (
            "pnpm-lock.yaml",
            "pnpm test",
            "pnpm install --frozen-lockfile",
        ),
        ("yarn.lock", "yarn test", "yarn install --frozen-lockfile"),
        ("bun.lockb", "bun run test", "bun install --frozen-lockfile"),
    ] {
        let found = detect(&[PACKAGE, (lock_file, "")]).unwrap();
        assert_eq!(found.test_command, test_command);
        assert_eq!(found.setup_commands, [install]);
    }
}

#[test]
fn setup_does_not_need_a_lock_file_that_git_ignores() {
    assert_eq!(
        setup(&[PACKAGE, ("!package-lock.json", "")]),
        ["npm install --no-package-lock"]
    );
    assert_eq!(
        setup(&[PACKAGE, ("!pnpm-lock.yaml", "")]),
        ["pnpm install --no-lockfile"]
    );
    assert_eq!(setup(&[("!uv.lock", "")])[0], "uv sync");
}

#[test]
fn a_package_with_no_real_test_script_is_passed_over() {
    let from_npm_init = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_eq!(detect(&[("package.json", from_npm_init)]), None);
    let found = detect(&[("package.json", "{}"), ("setup.py", "")]);
    assert_eq!(found.unwrap().tool, "pip");
}

#[test]
fn uv_installs_pytest_from_wherever_the_project_lists_it() {
    let with = |manifest| setup(&[("uv.lock", ""), ("pyproject.toml", manifest)]);
    assert_eq!(
        with("[dependency-groups]\ndev = ['pytest>=8']"),
        ["uv sync --locked"]
    );
    assert_eq!(
        with("[dependency-groups]\ndev = ['ruff']\ntests = ['pytest', {include-group = 'dev'}]"),
        ["uv sync --locked --group tests"]
    );
    assert_eq!(
        with("[project.optional-dependencies]\nall = ['pytest', 'torch']\ntest = ['pytest']"),
        ["uv sync --locked --extra test"]
    );
    assert_eq!(
        with("[tool.pytest.ini_options]\ntestpaths = ['tests']"),
        ["uv sync --locked", "uv pip install --python .venv pytest"]
    );
}

#[test]
fn poetry_installs_pytest_only_if_the_project_does_not() {
    let without_lock_file = setup(&[("pyproject.toml", "[tool.poetry]")]);
    assert_eq!(
        without_lock_file.last().unwrap(),
        "git clean -fq poetry.lock"
    );
    let with = |manifest| {
        let mut commands = setup(&[("poetry.lock", ""), ("pyproject.toml", manifest)]);
        commands.pop().unwrap()
    };
    assert_eq!(
        with("[tool.poetry.group.dev.dependencies]\npytest = '^8'"),
        "poetry install"
    );
    assert_eq!(with("[tool.poetry]"), "poetry run pip install pytest");
}

#[test]
fn pip_installs_the_package_and_its_requirements() {
    let install = |files: &[(&str, &str)]| setup(files).pop().unwrap();
    let with_extra = "[project.optional-dependencies]\ntest = ['pytest']";
    assert_eq!(
        install(&[("pyproject.toml", with_extra)]),
        "python -m pip install -e '.[test]' pytest"
    );
    assert_eq!(
        install(&[("setup.py", ""), ("requirements-dev.txt", "")]),
        "python -m pip install -e . -r requirements-dev.txt pytest"
    );
    assert_eq!(
        install(&[("pyproject.toml", "[tool.ruff]"), ("requirements.txt", "")]),
        "python -m pip install -r requirements.txt pytest"
    );
}

#[test]
fn a_name_from_the_manifest_stays_one_word_of_the_command() {
    let manifest = "[dependency-groups]\n'a; rm x' = ['pytest']";
    assert_eq!(
        setup(&[("uv.lock", ""), ("pyproject.toml", manifest)]),
        ["uv sync --locked --group 'a; rm x'"]
    );
}

#[test]
fn a_makefile_gives_the_test_command_where_no_lock_file_does() {
    let makefile = ("Makefile", "all:\n\ntest: all\n");
    let with_pip = detect(&[makefile, ("setup.py", "")]).unwrap();
    assert_eq!(with_pip.test_command, "make test");
    assert_eq!(with_pip.path, [".venv/bin"]);
    assert!(with_pip.tests.contains(&"Makefile"));
    assert_eq!(detect(&[makefile]).unwrap().test_command, "make test");
    assert_eq!(detect(&[makefile, ("go.mod", "")]).unwrap().tool, "Go");
}
