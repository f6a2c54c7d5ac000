//! The settings of git that a sandboxed program finds.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::error::{OnPath, Result};

/// A whole setting that may hold a login, as CI services put there.
static LOGIN_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^[ \t]*(?:extraheader|helper|password|token)[ \t]*=.*\n?")
        .expect("this is a pattern")
});

/// The start of an address that has a login in it. A user's name alone may be a token too.
static LOGIN_IN_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(https?://)[^/\s]*@").expect("this is a pattern"));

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
    let kept = LOGIN_SETTING.replace_all(&text, "");
    let kept = LOGIN_IN_ADDRESS.replace_all(&kept, "$1");
    Ok((kept != text).then(|| kept.into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_login_is_taken_from_an_address() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("config");
        let written = "[core]\n[url \"https://me:key@a.test/\"]\n\tinsteadOf = a:\n\
            [http]\n\textraheader = Authorization: key\n\tsslVerify = true\n";
        fs::write(&file, written).unwrap();
        let expected = "[core]\n[url \"https://a.test/\"]\n\tinsteadOf = a:\n\
            [http]\n\tsslVerify = true\n";
        assert_eq!(without_logins(&file).unwrap().unwrap(), expected);
        fs::write(&file, expected).unwrap();
        assert_eq!(without_logins(&file).unwrap(), None);
    }
}
