//! Compiles `forges`, from the user's config.

use reqwest::Url;

use crate::language::plan::ForgeSite;
use crate::language::workflow::config::Forge;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::node::At;

pub fn compile(written: &[Forge], at: At, diagnostics: &mut Diagnostics) -> Vec<ForgeSite> {
    let mut sites = Vec::new();
    for (index, forge) in written.iter().enumerate() {
        match Url::parse(&forge.url).ok().filter(is_plain_web_address) {
            Some(url) => sites.push(ForgeSite {
                url,
                token_env: forge.token_env.clone(),
            }),
            // The message leaves the address out, since it may hold a password.
            None => {
                let place = at.item(index).key("url").place();
                diagnostics
                    .error(
                        Code::InvalidValue,
                        place,
                        "this is not the address of a site",
                    )
                    .help("write it as in https://git.example.com, with no login in it");
            }
        }
    }
    sites
}

fn is_plain_web_address(url: &Url) -> bool {
    ["http", "https"].contains(&url.scheme())
        && url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none()
}
