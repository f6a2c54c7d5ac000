//! Manifests, such as package.json, which say both how tests are run and what the code depends on.
//!
//! One that matches `guard.tests` counts as a test only if its settings for tests have changed.
//! Otherwise each new dependency would make the old tests fail on the new code.

use serde_json::Value;

/// A kind of manifest.
pub struct Manifest {
    file_name: &'static str,
    /// The files beside it that must agree with its dependencies.
    pub lock_files: &'static [&'static str],
    /// JSON pointers to the settings that bear on which tests are run, and how.
    test_settings: &'static [&'static str],
}

const MANIFESTS: [Manifest; 3] = [
    Manifest {
        file_name: "package.json",
        lock_files: &[
            "package-lock.json",
            "npm-shrinkwrap.json",
            "pnpm-lock.yaml",
            "yarn.lock",
            "bun.lock",
            "bun.lockb",
        ],
        test_settings: &[
            "/scripts",
            "/config",
            "/workspaces",
            "/jest",
            "/mocha",
            "/ava",
            "/tap",
            "/c8",
            "/nyc",
        ],
    },
    Manifest {
        file_name: "pyproject.toml",
        lock_files: &["uv.lock", "poetry.lock"],
        test_settings: &[
            "/tool/pytest",
            "/tool/tox",
            "/tool/coverage",
            "/project/entry-points/pytest11",
            "/tool/poetry/plugins/pytest11",
        ],
    },
    Manifest {
        file_name: "Cargo.toml",
        lock_files: &["Cargo.lock"],
        test_settings: &[
            "/package/autotests",
            "/lib",
            "/bin",
            "/test",
            "/features/default",
            "/profile/test",
            "/workspace/members",
            "/workspace/default-members",
            "/workspace/exclude",
        ],
    },
];

impl Manifest {
    /// None if the file is no manifest.
    pub fn of(path: &str) -> Option<&'static Self> {
        let file_name = path.rsplit('/').next()?;
        MANIFESTS.iter().find(|it| it.file_name == file_name)
    }

    /// Whether two versions of the file may run tests differently. A version is None if the file is
    /// absent. One that cannot be parsed may mean anything.
    pub fn test_settings_differ(&self, old: Option<&[u8]>, new: Option<&[u8]>) -> bool {
        let (Some(old), Some(new)) = (self.parse(old), self.parse(new)) else {
            return true;
        };
        let mut pointers = self.test_settings.iter();
        pointers.any(|pointer| old.pointer(pointer) != new.pointer(pointer))
    }

    fn parse(&self, contents: Option<&[u8]>) -> Option<Value> {
        let Some(contents) = contents else {
            return Some(Value::Null);
        };
        let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(contents);
        if self.file_name.ends_with(".json") {
            serde_json::from_str(&text).ok()
        } else {
            toml::from_str(&text).ok()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differ(path: &str, old: &str, new: &str) -> bool {
        let manifest = Manifest::of(path).unwrap();
        manifest.test_settings_differ(Some(old.as_bytes()), Some(new.as_bytes()))
    }

    #[test]
    fn a_new_dependency_changes_no_test_setting() {
        let old = r#"{"scripts": {"test": "jest"}}"#;
        let new = r#"{"dependencies": {"ms": "2"}, "scripts": {"test": "jest"}}"#;
        assert!(!differ("web/package.json", old, new));
        let old = "[package]\nname = 'a'\n";
        let new = "[package]\nname = 'a'\n[dependencies]\nitoa = '1'\n";
        assert!(!differ("Cargo.toml", old, new));
    }

    #[test]
    fn an_edited_script_or_option_does() {
        let old = r#"{"scripts": {"test": "jest"}}"#;
        assert!(differ("package.json", old, &old.replace("jest", "true")));
        let deselects = "[tool.pytest.ini_options]\naddopts = '-k easy'";
        assert!(differ("pyproject.toml", "", deselects));
        assert!(differ(
            "Cargo.toml",
            "[package]",
            "[package]\nautotests = false"
        ));
    }

    #[test]
    fn a_manifest_that_cannot_be_parsed_counts_as_changed() {
        assert!(differ("package.json", "{}", "{"));
    }
}
