//! One small project for each tool. Each has a function `double` that wrongly adds 2, and a test
//! that shows it.

pub struct Sample {
    pub tools: &'static [&'static str],
    pub files: &'static [(&'static str, &'static str)],
    /// What the user has run in their checkout.
    pub install: &'static str,
    pub fix: &'static str,
    /// Puts the bug back.
    pub break_code: &'static str,
    pub add_failing_test: &'static str,
    pub test_command: &'static str,
}

const PYTHON_FILES: &[(&str, &str)] = &[
    (".gitignore", ".env\n.venv\n__pycache__\n*.egg-info\n"),
    (
        "pyproject.toml",
        r#"[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "sample"
version = "1.0"
requires-python = ">=3.9"
dependencies = []

[project.optional-dependencies]
test = ["pytest"]
"#,
    ),
    (
        "src/sample/__init__.py",
        "def double(n: int) -> int:\n    return n + 2\n",
    ),
    (
        "tests/test_double.py",
        "from sample import double\n\n\
         def test_two():\n    assert double(2) == 4\n\n\
         def test_three():\n    assert double(3) == 6\n",
    ),
];

pub const UV: Sample = Sample {
    tools: &["uv", "python3"],
    files: PYTHON_FILES,
    install: "uv sync --extra test",
    fix: "sed -i 's/n + 2/2 * int(n)/' src/sample/__init__.py",
    break_code: "sed -i 's/2 . int(n)/n + 2/' src/sample/__init__.py",
    add_failing_test: r"printf 'from sample import double\ndef test_three_again():\n    assert double(3) == 6\n' >tests/test_new.py",
    test_command: "python -m pytest -q tests/test_new.py",
};

pub const PIP: Sample = Sample {
    tools: &["python3"],
    install: "python3 -m venv .venv; .venv/bin/pip install -e '.[test]'",
    ..UV
};

pub const NPM: Sample = Sample {
    tools: &["node", "npm"],
    files: &[
        (".gitignore", ".env\nnode_modules\n"),
        (
            "package.json",
            r#"{"name": "sample", "version": "1.0.0", "scripts": {"test": "sh test.sh"}}"#,
        ),
        ("test.sh", "node --test\n"),
        ("index.js", "exports.double = (n) => n + 2;\n"),
        (
            "test/double.js",
            "const { test } = require('node:test');\n\
             const { equal } = require('node:assert');\n\
             const { double } = require('..');\n\
             test('two', () => equal(double(2), 4));\n\
             test('three', () => equal(double(3), 6));\n",
        ),
    ],
    install: "npm install",
    fix: "sed -i 's/n + 2/n * 2/' index.js",
    break_code: "sed -i 's/n . 2/n + 2/' index.js",
    add_failing_test: "sed /two/d test/double.js >test/new.js",
    test_command: "npm test",
};

pub const CARGO: Sample = Sample {
    tools: &["cargo", "rustc", "rustdoc", "cc", "ld"],
    files: &[
        (".gitignore", ".env\ntarget\n"),
        (
            "Cargo.toml",
            "[package]\nname = \"sample\"\nedition = \"2024\"\n",
        ),
        (
            "src/lib.rs",
            "pub fn double(n: i32) -> i32 {\n    n + 2\n}\n",
        ),
        (
            "tests/double.rs",
            // A panic in what flow prints would be taken for one of flow's own.
            "#[test]\nfn three() -> Result<(), i32> {\n    \
             match sample::double(3) { 6 => Ok(()), wrong => Err(wrong) }\n}\n",
        ),
    ],
    install: "cargo generate-lockfile",
    fix: "sed -i 's/n + 2/n * 2/' src/lib.rs",
    break_code: "sed -i 's/n . 2/n + 2/' src/lib.rs",
    add_failing_test: "cat tests/double.rs >tests/new.rs",
    test_command: "cargo test",
};
