//! Adds what an agent's CLI needs to its policy: its login, its sessions, its settings and its hosts.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::paths::{expand_home, tidy};
use crate::harness::Harness;
use crate::model::{Destination, HostRule, PathRule, SandboxPolicy, SharedLogin};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+):-([^}]*)\}").expect("this is a pattern"));
/// `base_url = "…"` in TOML, `"baseURL": "…"` in JSON, and `BASE_URL=…` in a file of variables.
static BASE_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?im)^[^#\n]*?base_?url"?\s*[:=]\s*["']?([^"'\s]+)"#).expect("this is a pattern")
});
/// The ways in which the settings of codex, kimi, opencode and pi name the variable that holds a key.
static KEY_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:(?:env_key|api_key_env)\s*=\s*["']|\{env:|"apiKey"\s*:\s*"\$\{?)(\w+)"#)
        .expect("this is a pattern")
});

/// `scratch` is a folder of the call's own, in which the copies of logins are made.
pub fn add(harness: &Harness, scratch: &Path, policy: &mut SandboxPolicy) {
    let needs = &harness.sandbox;
    let path_of = |written: &String| expand(harness, written);
    for (paths, rule) in [
        (&needs.state, PathRule::Write),
        (&needs.settings, PathRule::Read),
        (&needs.scratch, PathRule::Scratch),
        // An agent that could write such a file could name any host in it.
        (&needs.url_files, PathRule::Read),
    ] {
        for written in &paths.0 {
            let Some(path) = path_of(written) else {
                continue;
            };
            if written.ends_with('/') {
                // If the folder cannot be made, the CLI only loses its session, and gets a recap.
                let mut folders = fs::DirBuilder::new();
                let _ = folders.recursive(true).mode(0o700).create(&path);
            }
            policy.paths.insert(path, rule.clone());
        }
    }
    for login in needs.login.0.iter().filter_map(path_of) {
        share_login(login, scratch, policy);
    }

    let url_variables = needs.url_env.0.iter();
    let mut addresses = Vec::from_iter(url_variables.filter_map(|it| value_of(harness, it)));
    let variables = &mut policy.inherited_variables;
    variables.extend(needs.env.0.iter().chain(&needs.url_env.0).cloned());
    for path in needs.url_files.0.iter().filter_map(path_of) {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let first_group = |found: Captures| found[1].to_owned();
        addresses.extend(BASE_URL.captures_iter(&text).map(first_group));
        variables.extend(KEY_VARIABLE.captures_iter(&text).map(first_group));
    }
    let listed = needs.hosts.0.iter().filter_map(|host| host.parse().ok());
    let configured = addresses.iter().filter_map(|it| rule_for_address(it));
    policy.hosts.extend(listed.chain(configured));
    let quiet = needs.quiet_hosts.0.iter();
    policy.quiet_hosts = quiet.filter_map(|host| host.parse().ok()).collect();
}

fn value_of(harness: &Harness, variable: &str) -> Option<String> {
    let declared = harness.users_variables.get(variable).cloned();
    let value = declared.or_else(|| std::env::var(variable).ok());
    value.filter(|value| !value.is_empty())
}

/// A path with its variables and its `~` filled in. None unless it is then absolute.
fn expand(harness: &Harness, written: &str) -> Option<PathBuf> {
    let fill_in = |found: &Captures| value_of(harness, &found[1]).unwrap_or(found[2].to_owned());
    let path = expand_home(Path::new(&*VARIABLE.replace_all(written, fill_in)));
    path.is_absolute().then(|| tidy(&path))
}

/// Gives the program a folder of its own in place of the login's, with a copy of the login in it.
fn share_login(original: PathBuf, scratch: &Path, policy: &mut SandboxPolicy) {
    let Some(parent) = original.parent().filter(|_| original.is_file()) else {
        return;
    };
    let folder = match (policy.paths.get(parent), policy.rule_for(parent)) {
        (Some(PathRule::Substitute(folder)), _) => folder.clone(),
        // The user has let the real folder in, so it must not be covered up.
        (_, Some(PathRule::Read | PathRule::Write)) => {
            policy.paths.insert(original, PathRule::Write);
            return;
        }
        _ => scratch.join(format!("login-{}", policy.logins.len())),
    };
    let rule = PathRule::Substitute(folder.clone());
    policy.paths.insert(parent.to_owned(), rule);
    policy.logins.push(SharedLogin { original, folder });
}

fn rule_for_address(address: &str) -> Option<HostRule> {
    let url = reqwest::Url::parse(address).ok()?;
    Some(Destination::parse(url.host_str()?, url.port_or_known_default()?)?.to_rule())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_the_names_of_keys_are_found_in_each_clis_settings() {
        let first_group = |pattern: &Regex, text| Some(pattern.captures(text)?[1].to_owned());
        for settings in [
            "openai_base_url = 'https://a.example'\nenv_key = \"KEY\"",
            "base_url = \"https://a.example\"\napi_key_env = \"KEY\"",
            r#"{"baseURL": "https://a.example", "apiKey": "{env:KEY}"}"#,
            r#"{"baseUrl": "https://a.example", "apiKey": "${KEY}"}"#,
        ] {
            assert_eq!(
                first_group(&BASE_URL, settings).unwrap(),
                "https://a.example"
            );
            assert_eq!(first_group(&KEY_VARIABLE, settings).unwrap(), "KEY");
        }
        let variables = "GOOGLE_GEMINI_BASE_URL=https://a.example\r\n";
        assert_eq!(
            first_group(&BASE_URL, variables).unwrap(),
            "https://a.example"
        );
        assert_eq!(
            first_group(&BASE_URL, "# base_url = 'https://a.example'"),
            None
        );
    }
}
