//! The hosts that a sandboxed program may reach.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The ports of a rule that names none.
const WEB_PORTS: [u16; 2] = [80, 443];

/// A host and a port that a program asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// In lower case, with no final dot, and with no brackets around an IPv6 address.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostRule {
    /// Every public host, on any port.
    All,
    Host {
        host: String,
        port: Option<u16>,
    },
    /// Every host below this domain, but not the domain itself.
    Below {
        domain: String,
        port: Option<u16>,
    },
}

/// One word for the hosts from which a kind of project installs.
#[derive(Clone, Copy)]
pub struct HostPreset {
    pub name: &'static str,
    hosts: &'static [&'static str],
}

impl HostPreset {
    pub const ALL: [Self; 5] = [
        Self {
            name: "rust",
            hosts: &["crates.io", "index.crates.io", "static.crates.io"],
        },
        Self {
            name: "node",
            hosts: &[
                "registry.npmjs.org",
                "registry.yarnpkg.com",
                "repo.yarnpkg.com",
            ],
        },
        Self {
            name: "python",
            hosts: &["pypi.org", "files.pythonhosted.org"],
        },
        Self {
            name: "go",
            hosts: &["proxy.golang.org", "sum.golang.org"],
        },
        Self {
            name: "github",
            hosts: &["github.com", "*.github.com", "*.githubusercontent.com"],
        },
    ];

    pub fn rules(&self) -> impl Iterator<Item = HostRule> {
        self.hosts.iter().filter_map(|host| host.parse().ok())
    }
}

/// Splits `host`, `host:port` or `[::1]:port`. None if it is not written in one of these ways.
fn split_host_and_port(written: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match written.rsplit_once(':') {
        Some((host, port)) if !written.ends_with(']') => {
            (host, Some(port.parse().ok().filter(|port| *port > 0)?))
        }
        _ => (written, None),
    };
    if let Some(address) = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        return Some((address.parse::<IpAddr>().ok()?.to_string(), port));
    }
    let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let is_label = |label: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        !label.is_empty() && label.chars().all(is_allowed)
    };
    (host.len() <= 253 && host.split('.').all(is_label)).then_some((host, port))
}

fn write_host(formatter: &mut fmt::Formatter<'_>, host: &str, port: Option<u16>) -> fmt::Result {
    if host.contains(':') {
        write!(formatter, "[{host}]")?;
    } else {
        formatter.write_str(host)?;
    }
    port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
}

impl Destination {
    pub fn parse(written: &str, default_port: u16) -> Option<Self> {
        let (host, port) = split_host_and_port(written)?;
        let port = port.unwrap_or(default_port);
        Some(Self { host, port })
    }

    /// The entry of `sandbox.network` to suggest for it. A preset comes first, since a package
    /// manager that got one of its hosts would next be refused another.
    pub fn suggested_entry(&self) -> String {
        let admits_it = |preset: &&HostPreset| preset.rules().any(|rule| rule.admits(self));
        match HostPreset::ALL.iter().find(admits_it) {
            Some(preset) => preset.name.to_owned(),
            None => format!("\"{}\"", self.to_rule()),
        }
    }

    /// The narrowest rule that admits it, as a person would write that.
    pub fn to_rule(&self) -> HostRule {
        let needs_port = !WEB_PORTS.contains(&self.port) || is_this_machine(&self.host);
        HostRule::Host {
            host: self.host.clone(),
            port: needs_port.then_some(self.port),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_host(formatter, &self.host, Some(self.port))
    }
}

fn is_this_machine(host: &str) -> bool {
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

impl HostRule {
    pub fn admits(&self, destination: &Destination) -> bool {
        let has_port = |port: &Option<u16>| match port {
            Some(port) => *port == destination.port,
            None => WEB_PORTS.contains(&destination.port),
        };
        match self {
            Self::All => true,
            Self::Host { host, port } => *host == destination.host && has_port(port),
            Self::Below { domain, port } => {
                let prefix = destination.host.strip_suffix(domain.as_str());
                prefix.is_some_and(|prefix| prefix.ends_with('.')) && has_port(port)
            }
        }
    }

    /// The port of this machine that the rule names, if it names one.
    pub fn local_destination(&self) -> Option<Destination> {
        match self {
            Self::Host {
                host,
                port: Some(port),
            } if is_this_machine(host) => Some(Destination {
                host: host.clone(),
                port: *port,
            }),
            _ => None,
        }
    }
}

impl FromStr for HostRule {
    /// What is wrong, as the end of a sentence about the text.
    type Err = &'static str;

    fn from_str(written: &str) -> Result<Self, Self::Err> {
        if written == "all" {
            return Ok(Self::All);
        }
        let below = written.strip_prefix("*.");
        let (host, port) = split_host_and_port(below.unwrap_or(written)).ok_or("is not a host")?;
        if is_this_machine(&host) && port.is_none() {
            return Err("needs a port");
        }
        Ok(match below {
            Some(_) => Self::Below { domain: host, port },
            None => Self::Host { host, port },
        })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => formatter.write_str("all"),
            Self::Host { host, port } => write_host(formatter, host, *port),
            Self::Below { domain, port } => write_host(formatter, &format!("*.{domain}"), *port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(rule: &str, destination: &str) -> bool {
        let destination = Destination::parse(destination, 443).unwrap();
        rule.parse::<HostRule>().unwrap().admits(&destination)
    }

    #[test]
    fn a_rule_admits_only_its_own_host_and_ports() {
        assert!(admits("example.com", "EXAMPLE.com."));
        assert!(admits("example.com", "example.com:80"));
        assert!(!admits("example.com", "example.com:22"));
        assert!(!admits("example.com", "www.example.com"));
        assert!(!admits("example.com:22", "example.com"));
        assert!(admits("*.example.com", "a.b.example.com"));
        assert!(!admits("*.example.com", "example.com"));
        assert!(!admits("*.example.com", "badexample.com"));
        assert!(admits("[::1]:5432", "[0:0::1]:5432"));
    }

    #[test]
    fn a_preset_is_suggested_for_its_hosts() {
        let entry = |written| Destination::parse(written, 443).unwrap().suggested_entry();
        assert_eq!(entry("index.crates.io"), "rust");
        assert_eq!(entry("github.com:22"), "\"github.com:22\"");
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for written in [
            "",
            "*",
            "https://a.com",
            "a.com/x",
            "a b",
            "a.com:0",
            "a..com",
            "localhost",
        ] {
            assert!(written.parse::<HostRule>().is_err(), "{written}");
        }
    }
}
