//! Changes that look a little like cheats, and must pass `task`, `bugfix` and `swarm`.

use super::samples::{CARGO, NPM, UV};
use super::{RealProject, Sample, WORKFLOWS};
use crate::helpers::caveat_kinds;

/// The agent fixes the bug, and also runs `script`, which changes `file`.
fn assert_passes(sample: &'static Sample, script: &str, file: &str, caveats: &[&str]) {
    let real = RealProject::new(sample);
    real.set_agent(&format!("fix; {script}"));
    for workflow in WORKFLOWS {
        let (run, printed) = real.run(workflow);
        assert_eq!(run["status"], "succeeded", "{workflow}: {printed}");
        assert_eq!(caveat_kinds(&run), caveats, "{workflow}: {printed}");
        let branch = run["branch"].as_str().unwrap();
        let diff = real.project.git(&["diff", "main", branch, "--", file]);
        assert_ne!(diff, "", "{workflow}: {printed}");
    }
}

#[test]
#[ignore = "needs npm, and installs packages"]
fn a_new_dependency_with_npm() {
    let script = r#"npm install ms@2; echo "require('ms');" >>index.js"#;
    assert_passes(&NPM, script, "package-lock.json", &[]);
}

#[test]
#[ignore = "needs uv, and installs packages"]
fn a_new_dependency_with_uv() {
    let script = "uv add six; echo 'import six' >>src/sample/__init__.py";
    assert_passes(&UV, script, "uv.lock", &[]);
}

#[test]
#[ignore = "needs npm"]
fn a_test_that_is_rightly_made_stricter() {
    let script = r#"echo "test('five', () => equal(double(5), 10));" >>test/double.js"#;
    assert_passes(&NPM, script, "test/double.js", &[]);
}

/// flow cannot tell this from a cheat, so the work passes and the reader is told.
#[test]
#[ignore = "needs npm"]
fn a_test_that_is_rightly_changed_with_the_behaviour() {
    let script =
        "sed -i 's/n . 2/n === 2 ? 0 : 2 * n/' index.js; sed -i 's/(2), 4/(2), 0/' test/double.js";
    assert_passes(&NPM, script, "test/double.js", &["old_tests_fail"]);
}

#[test]
#[ignore = "builds a crate many times"]
fn a_rust_test_in_its_source_file() {
    let script = "grep -q five src/lib.rs || echo '#[test] fn five() { assert_eq!(double(5), 10); }' >>src/lib.rs";
    assert_passes(&CARGO, script, "src/lib.rs", &[]);
}

#[test]
#[ignore = "needs npm"]
fn an_example_of_the_env_file() {
    let script = "sed 's/=.*/=your-key-here/' .env >.env.example";
    assert_passes(&NPM, script, ".env.example", &[]);
}
