//! Decides which addresses a sandboxed program may be connected to.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::model::{Destination, HostRule};

/// The addresses that lead to this machine, to its networks or to a cloud's metadata service, and
/// those of IPv6 that can carry such an address of IPv4.
static PRIVATE_NETWORKS: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let networks = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
        192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 \
        ::/96 64:ff9b::/32 2002::/16 fc00::/7 fe80::/9 ff00::/8";
    let networks = networks.split_whitespace().map(str::parse);
    networks
        .collect::<Result<_, _>>()
        .expect("these are networks")
});

/// The destination that a rule must name, for a program to reach `address`. None if it may already.
///
/// A listed name may resolve to anything, so a private address must be listed itself.
pub fn unlisted_private(rules: &[HostRule], address: SocketAddr) -> Option<Destination> {
    let ip: IpAddr = address.ip().to_canonical();
    if !PRIVATE_NETWORKS.iter().any(|network| network.contains(&ip)) {
        return None;
    }
    let named = |host: String| Destination {
        host,
        port: address.port(),
    };
    let is_listed = |destination: &Destination| {
        let mut rules = rules
            .iter()
            .filter(|rule| matches!(rule, HostRule::Host { .. }));
        rules.any(|rule| rule.admits(destination))
    };
    if ip.is_loopback() && is_listed(&named("localhost".to_owned())) {
        return None;
    }
    Some(named(ip.to_string())).filter(|destination| !is_listed(destination))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_reachable(rule: &str, address: &str) -> bool {
        unlisted_private(&[rule.parse().unwrap()], address.parse().unwrap()).is_none()
    }

    #[test]
    fn a_private_address_must_be_listed_itself() {
        for address in [
            "10.1.2.3:443",
            "127.0.0.1:443",
            "0.0.0.0:443",
            "169.254.0.9:80",
            "[::1]:443",
            "[::ffff:10.1.2.3]:443",
            "[fd00::1]:443",
        ] {
            assert!(!is_reachable("all", address), "{address}");
            assert!(!is_reachable("*.3", address), "{address}");
        }
        assert!(is_reachable("example.com", "203.0.113.5:443"));
        assert!(is_reachable("10.1.2.3", "10.1.2.3:443"));
        assert!(!is_reachable("10.1.2.3", "10.1.2.3:22"));
        assert!(is_reachable("localhost:5432", "[::1]:5432"));
        assert!(!is_reachable("localhost:5432", "127.0.0.1:5433"));
    }
}
