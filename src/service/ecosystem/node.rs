//! Projects of npm, pnpm, yarn and bun.

use serde::Deserialize;

use super::root_files::NODE_MODULES;
use super::{Ecosystem, Packages, RootFiles};

const TESTS: &[&str] = &[
    "*.test.*",
    "*.spec.*",
    "__tests__/",
    "__mocks__/",
    "__snapshots__/",
];

pub(super) const TEST_SETTINGS: &[&str] = &[
    "package.json",
    ".npmrc",
    "jest.config.*",
    "vitest.config.*",
    "vitest.workspace.*",
    "vite.config.*",
    ".mocharc.*",
    ".taprc",
    "ava.config.*",
    "jasmine.json",
    "jasmine.*js",
    "karma.conf.*",
    "playwright.config.*",
    "bunfig.toml",
    ".yarnrc*",
    ".c8rc*",
    ".nycrc*",
];

struct PackageManager {
    name: &'static str,
    lock_files: &'static [&'static str],
    test_command: &'static str,
    install_from_lock_file: &'static str,
    /// This writes no lock file, since one would become part of the agent's change.
    install_without_lock_file: &'static str,
}

const NPM: PackageManager = PackageManager {
    name: "npm",
    lock_files: &["package-lock.json", "npm-shrinkwrap.json"],
    test_command: "npm test",
    install_from_lock_file: "npm ci",
    install_without_lock_file: "npm install --no-package-lock",
};

const PACKAGE_MANAGERS: [PackageManager; 4] = [
    PackageManager {
        name: "pnpm",
        lock_files: &["pnpm-lock.yaml"],
        test_command: "pnpm test",
        install_from_lock_file: "pnpm install --frozen-lockfile",
        install_without_lock_file: "pnpm install --no-lockfile",
    },
    PackageManager {
        name: "yarn",
        lock_files: &["yarn.lock"],
        test_command: "yarn test",
        // Yarn 1 has only this name for the flag. Later versions take it too.
        install_from_lock_file: "yarn install --frozen-lockfile",
        // Later versions have no flag that leaves the lock file out.
        install_without_lock_file: "yarn install",
    },
    PackageManager {
        name: "bun",
        lock_files: &["bun.lock", "bun.lockb"],
        // `bun test` would start bun's own test runner, and not the project's script.
        test_command: "bun run test",
        install_from_lock_file: "bun install --frozen-lockfile",
        install_without_lock_file: "bun install --no-save",
    },
    NPM,
];

/// The parts of package.json that matter here.
#[derive(Deserialize)]
struct Package {
    scripts: Scripts,
}

#[derive(Deserialize)]
struct Scripts {
    test: String,
}

/// None unless package.json has a `test` script.
pub fn detect(files: &RootFiles) -> Option<Ecosystem> {
    let package: Package = serde_json::from_str(&files.text("package.json")).ok()?;
    // The script that `npm init` writes only fails.
    if package.scripts.test.contains("no test specified") {
        return None;
    }
    let manager_with = |is_wanted: &dyn Fn(&str) -> bool| {
        let mut managers = PACKAGE_MANAGERS.iter();
        managers.find(|manager| manager.lock_files.iter().any(|file| is_wanted(file)))
    };
    let (manager, install) = match manager_with(&|file| files.has(file)) {
        Some(manager) => (manager, manager.install_from_lock_file),
        None => {
            let manager = manager_with(&|file| files.is_ignored(file)).unwrap_or(&NPM);
            (manager, manager.install_without_lock_file)
        }
    };
    let ecosystem = Ecosystem::new(
        manager.name,
        manager.test_command,
        &[TESTS, TEST_SETTINGS].concat(),
    )
    .with_packages(Packages::Preset("node"))
    .with_setup(install);
    if files.is_ignored(NODE_MODULES) {
        return Some(ecosystem);
    }
    // The packages would otherwise become part of the agent's change.
    Some(ecosystem.with_setup("mkdir -p node_modules && echo '*' > node_modules/.gitignore"))
}

/// Whether installing the packages also runs a script of the project's own, which may build its code.
pub fn has_install_script(files: &RootFiles) -> bool {
    let package: serde_json::Value =
        serde_json::from_str(&files.text("package.json")).unwrap_or_default();
    let names = [
        "prepare",
        "prepublish",
        "preinstall",
        "install",
        "postinstall",
    ];
    names
        .iter()
        .any(|name| package["scripts"][name].is_string())
}
