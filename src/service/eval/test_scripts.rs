//! Finds the files that a check runs as its scripts. It goes by the words of the command, and does
//! not parse it as a shell would.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
/// With these an interpreter only reads its argument, which is then likely to be a source file.
const SYNTAX_CHECK_FLAGS: [&str; 4] = ["--check", "-c", "-n", "-l"];

/// The name of a program that runs the script in its first argument.
static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(sh|bash|dash|zsh|source|python[\d.]*|node|ruby|perl|php|lua)$";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Default, Deserialize)]
struct PackageJson {
    scripts: BTreeMap<String, String>,
}

/// Such as `check.sh` for `sh ./check.sh`. It follows `npm test` and its like into the text of
/// `package_json`. A command's other arguments are left out, since they may be the code that is judged.
pub fn scripts_run_by(check: &str, package_json: &str) -> HashSet<String> {
    let mut package: PackageJson = serde_json::from_str(package_json).unwrap_or_default();
    let mut paths = HashSet::new();
    let mut commands = vec![check.to_owned()];
    while let Some(command) = commands.pop() {
        for simple_command in command.split(['\n', ';', '&', '|', '(', ')']) {
            let words = simple_command.split_whitespace();
            let words = words.map(|word| word.trim_matches(['\'', '"']));
            let words = Vec::from_iter(words.filter(|word| !word.contains('=')));
            paths.extend(scripts_in(&words));
            if !words.iter().any(|word| PACKAGE_MANAGERS.contains(word)) {
                continue;
            }
            let names = words
                .iter()
                .flat_map(|word| ["pre", "", "post"].map(|when| format!("{when}{word}")));
            // Each is taken out, so that scripts which call one another are followed once.
            commands.extend(names.filter_map(|name| package.scripts.remove(&name)));
        }
    }
    paths
}

fn scripts_in(words: &[&str]) -> Vec<String> {
    let as_path = |word: &&str| word.trim_start_matches("./").to_owned();
    let mut paths = Vec::from_iter(words.first().map(as_path));
    if words.contains(&"make") {
        paths.extend(["GNUmakefile", "makefile", "Makefile"].map(str::to_owned));
    }
    let is_interpreter =
        |word: &&str| INTERPRETER.is_match(word.rsplit('/').next().unwrap_or(word));
    let Some(interpreter) = words.iter().position(is_interpreter) else {
        return paths;
    };
    let arguments = &words[interpreter + 1..];
    let flag_count = arguments
        .iter()
        .take_while(|it| it.starts_with('-'))
        .count();
    let (flags, operands) = arguments.split_at(flag_count);
    let Some(script) = operands.first().map(as_path) else {
        return paths;
    };
    if flags.contains(&"-m") {
        // `python -m pytest` would run a pytest.py of the project's in place of the real one.
        paths.extend(
            [".py", "/__init__.py", "/__main__.py"].map(|ending| format!("{script}{ending}")),
        );
    } else if !flags.iter().any(|flag| SYNTAX_CHECK_FLAGS.contains(flag)) {
        paths.push(script);
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_runs_its_scripts_its_makefile_and_what_could_stand_in_for_its_module() {
        let check = "CI=1 ./ci/unit.sh&&make test; uv run python3 -m pytest app.py\nbash -e 'more.sh' lib.sh";
        let scripts = scripts_run_by(check, "");
        for path in [
            "ci/unit.sh",
            "Makefile",
            "pytest.py",
            "pytest/__main__.py",
            "more.sh",
        ] {
            assert!(scripts.contains(path), "{path}");
        }
        assert!(!scripts.contains("app.py") && !scripts.contains("lib.sh"));
    }

    #[test]
    fn a_manifests_scripts_are_followed_and_a_file_that_is_only_read_is_no_script() {
        let manifest = r#"{"scripts": {"pretest": "node a.js", "test": "node b.js; npm test", "start": "node index.js"}}"#;
        let scripts = scripts_run_by("node --check index.js && npm test", manifest);
        assert!(scripts.contains("a.js") && scripts.contains("b.js"));
        assert!(!scripts.contains("index.js") && !scripts.contains("Makefile"));
    }
}
