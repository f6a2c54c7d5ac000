//! Adds what an agent's CLI needs to its policy: its login, its sessions, its settings and its hosts.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::paths::{expand_home, tidy};
use crate::harness::Harness;
use crate::model::{Destination, HostRule, PathRule, SandboxPolicy};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+):-([^}]*)\}").expect("this is a pattern"));
/// `base_url = "…"` in TOML, and `"baseURL": "…"` in JSON.
static BASE_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?im)^[^#\n]*?base_?url"?\s*[:=]\s*["']([^"']+)"#).expect("this is a pattern")
});
/// The ways in which the settings of codex and of opencode name the variable that holds a key.
static KEY_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:env_key\s*=\s*["']|\{env:)(\w+)"#).expect("this is a pattern")
});

pub fn add(harness: &Harness, policy: &mut SandboxPolicy) {
    let needs = &harness.sandbox;
    let value_of = |name: &str| {
        let declared = harness.users_variables.get(name).cloned();
        declared
            .or_else(|| std::env::var(name).ok())
            .filter(|value| !value.is_empty())
    };
    let path_of = |written: &String| {
        let expand = |found: &Captures| value_of(&found[1]).unwrap_or(found[2].to_owned());
        let expanded = VARIABLE.replace_all(written, expand);
        let path = expand_home(Path::new(&*expanded));
        path.is_absolute().then(|| tidy(&path))
    };

    for written in &needs.state.0 {
        let Some(path) = path_of(written) else {
            continue;
        };
        if written.ends_with('/') {
            // If the folder cannot be made, the CLI only loses its session, and gets a recap.
            let _ = fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&path);
        }
        policy.paths.insert(path, PathRule::Write);
    }
    let mut addresses: Vec<_> = needs
        .url_env
        .0
        .iter()
        .filter_map(|it| value_of(it))
        .collect();
    for path in needs.settings.0.iter().filter_map(path_of) {
        policy.paths.insert(path, PathRule::Read);
    }
    for path in needs.url_files.0.iter().filter_map(path_of) {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let first_group = |found: Captures| found[1].to_owned();
        addresses.extend(BASE_URL.captures_iter(&text).map(first_group));
        policy
            .inherited_variables
            .extend(KEY_VARIABLE.captures_iter(&text).map(first_group));
        // An agent that could write this file could name any host in it.
        policy.paths.insert(path, PathRule::Read);
    }
    policy.hosts.extend(
        needs
            .hosts
            .0
            .iter()
            .filter_map(|host| host.parse::<HostRule>().ok()),
    );
    policy.hosts.extend(
        addresses
            .iter()
            .filter_map(|address| rule_for_address(address)),
    );
    policy
        .inherited_variables
        .extend(needs.env.0.iter().chain(&needs.url_env.0).cloned());
}

fn rule_for_address(address: &str) -> Option<HostRule> {
    let url = reqwest::Url::parse(address).ok()?;
    Some(Destination::parse(url.host_str()?, url.port_or_known_default()?)?.to_rule())
}
