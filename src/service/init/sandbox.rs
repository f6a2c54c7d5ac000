//! Decides whether a new project file turns the sandbox on.

use crate::base::error::{Error, Result};
use crate::exec::sandbox::probe::refuse_submodules;
use crate::git::Repo;
use crate::machine::Home;
use crate::model::SandboxSettings;
use crate::service::ecosystem::{Ecosystem, Packages};
use crate::service::sandbox::probe_machine;

/// The value of `sandbox` that lets a project install its packages.
pub fn value_for(ecosystem: Option<&Ecosystem>) -> String {
    match ecosystem.map(|found| found.packages) {
        Some(Packages::Preset(preset)) => format!("{{ network: [{preset}] }}"),
        Some(Packages::Other | Packages::None) | None => "true".to_owned(),
    }
}

/// Fails with the reason, unless the project's first run can be expected to work in the sandbox.
pub async fn check_fits(ecosystem: Option<&Ecosystem>, repo: Option<&Repo>) -> Result<()> {
    if let Some(Ecosystem {
        tool,
        packages: Packages::Other,
        ..
    }) = ecosystem
    {
        return Err(Error::new(format!(
            "flow does not know what {tool} needs in it"
        )));
    }
    // Seatbelt hides the Keychain, so a first run with claude would fail for want of a login.
    if cfg!(target_os = "macos") {
        return Err(Error::new("it has never been tried on macOS"));
    }
    let repo = repo.ok_or_else(|| Error::new("it needs a git repository"))?;
    if let Some(head) = repo.resolve("HEAD").await? {
        refuse_submodules(repo, &head).await?;
    }
    probe_machine(&Home::locate()?.create()?, &SandboxSettings::default()).await
}
