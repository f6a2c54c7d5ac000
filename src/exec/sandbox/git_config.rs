//! The settings of git that a sandboxed program finds.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::error::{OnPath, Result};

/// A line of git's config that may hold a login, as CI services put there.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)https?://[^/@\s]*@|^\s*(extraheader|helper|password|token)\s*=")
        .expect("this is a pattern")
});

/// Takes the place of the system's config. The user's own is hidden, and a test suite that makes
/// commits needs some identity.
pub const SYSTEM_CONFIG: &str = "\
[user]
name = flow
email = flow@localhost
[include]
path = /etc/gitconfig
";

/// The text of a config file, less its logins. None if it has none.
pub fn without_logins(config: &Path) -> Result<Option<String>> {
    let bytes = fs::read(config).on("read", config)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.split_inclusive('\n');
    let kept: String = lines.filter(|line| !LOGIN.is_match(line)).collect();
    Ok((kept != text).then_some(kept))
}
