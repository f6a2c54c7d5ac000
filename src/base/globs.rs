//! Globs over the paths of a repository, which are read as `.gitignore` reads them.

use globset::{Glob, GlobBuilder, GlobSet};

/// Matches the paths that any of several patterns stands for.
#[derive(Clone, Default)]
pub struct PathGlobs(GlobSet);

impl PathGlobs {
    /// The patterns must have passed [`check`]. Any that has not is left out.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Self {
        let globs = patterns.into_iter().flat_map(|pattern| globs_of(pattern));
        Self(GlobSet::new(globs.flatten()).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_match(&self, path: &str) -> bool {
        self.0.is_match(path)
    }
}

/// Says why a pattern is not a glob.
pub fn check(pattern: &str) -> Result<(), String> {
    match globs_of(pattern) {
        Ok(_) => Ok(()),
        Err(why) => Err(format!("`{pattern}` is not a glob: {}", why.kind())),
    }
}

/// The pattern that stands for one path from the root, whatever characters that has.
pub fn literal(path: &str) -> String {
    let escaped = globset::escape(&path.replace('\\', "\\\\"));
    if escaped.contains('/') {
        escaped
    } else {
        format!("./{escaped}")
    }
}

/// A pattern with no slash matches at any depth, and one that matches a folder matches everything
/// in it.
fn globs_of(pattern: &str) -> Result<[Glob; 2], globset::Error> {
    let pattern = pattern.trim_end_matches('/');
    let from_root = if pattern.contains('/') {
        let relative = pattern.trim_start_matches("./").trim_start_matches('/');
        relative.to_owned()
    } else {
        format!("**/{pattern}")
    };
    let build = |glob: &str| GlobBuilder::new(glob).literal_separator(true).build();
    Ok([build(&format!("{from_root}/**"))?, build(&from_root)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, path: &str) -> bool {
        PathGlobs::new([&pattern.to_owned()]).is_match(path)
    }

    #[test]
    fn a_name_matches_at_any_depth_and_a_path_only_from_the_root() {
        assert!(matches("conftest.py", "a/b/conftest.py"));
        assert!(matches("tests/", "crate/tests/a.rs"));
        assert!(!matches("tests/**", "crate/tests/a.rs"));
    }

    #[test]
    fn a_literal_matches_its_own_path_and_no_other() {
        for path in ["app/[id].test.js", "a*b", "{x}", "back\\slash", "test.sh"] {
            assert!(matches(&literal(path), path), "{path}");
        }
        assert!(!matches(&literal("app/[id].js"), "app/i.js"));
        assert!(!matches(&literal("test.sh"), "sub/test.sh"));
    }
}
